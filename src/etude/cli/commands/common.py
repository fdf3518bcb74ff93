"""The options that commands share."""

from dataclasses import dataclass


@dataclass(kw_only=True)
class Command:
    json: bool = False
    """Print the result as one JSON object."""


@dataclass(kw_only=True)
class Learning(Command):
    report: bool = True
    """Write report.html at the end."""
    quiet: bool = False
    """Show no progress."""
