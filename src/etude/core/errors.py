"""Errors that name their cause and their remedy."""

import difflib
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager


class EtudeError(Exception):
    """A failure that etude can explain. The command prints it without a traceback."""

    status = 1


class UsageError(EtudeError, ValueError):
    """A mistake in what was asked for, or in a file that was given."""

    status = 2


class MissingExtraError(UsageError):
    """An optional package is not installed."""


class BusyError(UsageError):
    """Another process is writing a run."""


class TrainingError(EtudeError, RuntimeError):
    """Learning cannot go on. The last checkpoint is intact."""


class StorageError(EtudeError, OSError):
    """A file could not be written. Whatever it was to replace is intact."""


class RenderError(EtudeError, RuntimeError):
    """No picture could be drawn on this machine or of this task."""


@contextmanager
def extra(name: str, purpose: str) -> Iterator[None]:
    """Explain a failure to import what one of etude's extras installs."""
    try:
        yield
    except ImportError as error:
        raise MissingExtraError(
            f"{purpose} needs etude's `{name}` extra ({error}). Install it from etude's own "
            f"folder, or its git URL: pip install '.[{name}]'."
        ) from error


@contextmanager
def prefixed(place: str) -> Iterator[None]:
    """Begin the message of any UsageError with where the mistake is."""
    try:
        yield
    except UsageError as error:
        raise UsageError(f"{place} {error}") from error


def few(names: Sequence[str], most: int = 6) -> str:
    """The first of many names, for a message."""
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest if names else "none"


def unknown(what: str, name: object, choices: Iterable[str], hint: str = "") -> UsageError:
    """The error for a name that is not among `choices`."""
    valid = {choice.lower(): choice for choice in choices}
    close = difflib.get_close_matches(str(name).lower(), valid, 1)
    guess = f" Did you mean {valid[close[0]]!r}?" if close else ""
    listed = f"Choose from: {', '.join(valid.values())}." if valid else "There are none to choose."
    return UsageError(f"Unknown {what} {name!r}.{guess} {listed} {hint}".strip())
