"""A synergy file, with its labelled tables and its page beside it."""

from pathlib import Path
from typing import Any

import numpy as np

from etude.analysis.signals import Series
from etude.core.errors import UsageError
from etude.core.files import check_destination, write_bytes
from etude.core.synergies import Synergies, companions

Columns = list[tuple[str, Any]]


class Destination:
    """Making one refuses, before any work, to overwrite what is not an earlier analysis."""

    def __init__(self, path: Path, report: bool) -> None:
        check_destination(path, "synergies")
        self.path, self.report, self.beside = path, report, companions(path)
        for file in self.beside.values():
            if file == path or (file.exists() and not path.exists()):
                raise UsageError(f"That --out would overwrite {file}. Choose another name.")

    def write(self, found: Synergies, series: Series) -> None:
        from etude.core.tables import write_table

        found.save(self.path)
        for name in ("groups", "report"):  # they would tell of the synergies that were replaced
            self.beside[name].unlink(missing_ok=True)
        write_table(self.beside["weights"], _weights(found))
        write_table(self.beside["activations"], _activations(found, series))
        if found.groups:
            write_table(self.beside["groups"], _group_weights(found))
        if self.report:
            from etude.reports.synergy_page import synergy_page

            write_bytes(self.beside["report"], synergy_page(found).encode())


def _weights(found: Synergies) -> Columns:
    """A row for each synergy, and one for the mean that they add to, if there is one."""
    labels, rows = found.labels, found.weights
    if found.encoder is not None:
        labels, rows = [*labels, "offset"], np.vstack([rows, found.mean])
    return [("synergy", labels), *zip(found.names, rows.T, strict=True)]


def _group_weights(found: Synergies) -> Columns:
    groups = found.groups
    rows = np.vstack([own.weights for own in groups.values()])
    return [
        ("group", [label for label, own in groups.items() for _ in own.labels]),
        ("synergy", [label for own in groups.values() for label in own.labels]),
        *zip(found.names, rows.T, strict=True),
    ]


def _activations(found: Synergies, series: Series) -> Columns:
    values = found.encode(series.values) if found.activations is None else found.activations
    columns: Columns = [("row", np.arange(len(values)))]
    if series.groups is not None:
        labels = series.groups.astype(str) if series.groups.dtype == object else series.groups
        columns.append((series.grouping, labels))
    if series.clock is not None:
        columns.append(("time", series.clock))
    return [*columns, *zip(found.labels, values.T.astype(np.float32), strict=True)]
