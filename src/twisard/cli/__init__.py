"""The command line: arguments and printing only. Each command imports the library when it runs."""

from twisard.cli.app import main

__all__ = ["main"]
