"""Rules that keep commands from overwriting anything that would be lost.

A result (a recording, a policy, synergies, segments) is never replaced by a different one. A view
(a page, a video, a picture) may be drawn again, but only over etude's own unedited view of the
same subject.
"""

import filecmp
import hashlib
import itertools
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from etude.core.errors import UsageError
from etude.core.files import cache_folder, write_bytes


def overwrite_error(path: Path) -> UsageError:
    """Return the error for a destination that holds a different result."""
    return UsageError(
        f"{path} exists and holds something else, and a result is never overwritten. Choose "
        "another --out, or delete it first."
    )


def save_result(path: Path, save: Callable[[Path], object]) -> None:
    """Call `save(path)` if there is no such file. Refuse if the file has other contents."""
    if not path.exists():
        save(path)
        return
    with tempfile.TemporaryDirectory() as folder:
        save(candidate := Path(folder, path.name))
        if not filecmp.cmp(candidate, path, shallow=False):
            raise overwrite_error(path)


class View:
    """The destination of a page, video or picture. Make it before doing the work.

    Args:
        path: Where the view goes.
        subject: Text that identifies what is shown, such as a run's absolute path.
        chosen: Whether the user chose `path`. If it is taken, a chosen path is refused, and any
            other gives way to NAME-2, NAME-3 and so on.
    """

    def __init__(self, path: Path, subject: str, chosen: bool) -> None:
        self.subject = subject
        if chosen and not self._is_free(path):
            raise overwrite_error(path)
        numbered = (path.with_stem(f"{path.stem}-{i}") for i in itertools.count(2))
        self.path = next(filter(self._is_free, itertools.chain([path], numbered)))

    def write(self, data: bytes) -> None:
        """Write the view, and note in the cache that etude drew these bytes of this subject."""
        write_bytes(self.path, data)
        with suppress(OSError):
            receipt = self._receipt(data)
            receipt.parent.mkdir(parents=True, exist_ok=True)
            receipt.touch()

    def _is_free(self, path: Path) -> bool:
        with suppress(OSError):
            return not path.exists() or self._receipt(path.read_bytes()).exists()
        return False

    def _receipt(self, data: bytes) -> Path:
        subject = self.subject.encode(errors="replace")
        return cache_folder("views") / hashlib.sha256(subject + b"\0" + data).hexdigest()
