"""python -m twisard"""

import sys

from twisard.cli import main

if __name__ == "__main__":
    sys.exit(main())
