"""The command line. Exit status 0 is for no errors, 1 for errors found, and 2 for a wrong call."""

from .commands import main

__all__ = ["main"]
