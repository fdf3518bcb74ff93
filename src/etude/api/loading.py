"""`load`."""

import os
from pathlib import Path
from typing import Any

from etude.api import playing
from etude.api.recordings import recording_in
from etude.core.contents import content_of, is_tabular
from etude.core.files import kind_of
from etude.core.recording import Recording
from etude.core.run import Run
from etude.core.synergies import Synergies


def load(source: playing.PolicySource) -> Any:
    """The Policy or Repertoire of a run or a file, or a shipped expert; the Recording in a file, a
    table, a NumPy array or a Minari dataset; or the Synergies in a file. A file's content decides
    which it is, and only data is read.

    A file or folder that exists comes before an expert of the same name.
    """
    if isinstance(source, str | os.PathLike):
        if is_tabular(source) or content_of(source) == "array":
            return Recording.load(source)
        if isinstance(recording := recording_in(source), Recording):
            return recording
        if kind_of(Path(source)) == "synergies":
            return Synergies.load(source)
        run = Run(source) if Path(source).is_dir() else None
        if kind_of(path := run.repertoire_file if run else Path(source)) == "repertoire":
            from etude.methods.babbling.repertoire import Repertoire

            return Repertoire.load(path, run)
    return playing.load(source)
