"""`load`."""

import os
from pathlib import Path
from typing import Any

from etude.api import playing
from etude.core.files import kind_of
from etude.core.run import Run


def load(source: playing.PolicySource) -> Any:
    """The Policy or Repertoire of a run or a file, or a shipped expert. Only data is read.

    A file or folder that exists comes before an expert of the same name.
    """
    if isinstance(source, str | os.PathLike):
        run = Run(source) if Path(source).is_dir() else None
        if kind_of(path := run.repertoire_file if run else Path(source)) == "repertoire":
            from etude.methods.babbling.repertoire import Repertoire

            return Repertoire.load(path, run)
    return playing.load(source)
