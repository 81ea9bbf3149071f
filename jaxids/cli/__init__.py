"""The command line: a thin layer over the Python interface."""

from jaxids.cli.app import main

__all__ = ["main"]
