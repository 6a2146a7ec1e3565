"""twisard serve and review"""

from collections.abc import Callable

COMMANDS: tuple[Callable[..., None], ...] = ()
