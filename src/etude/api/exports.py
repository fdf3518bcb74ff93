"""A synergy file, with its labelled tables and its page beside it."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from etude.analysis.signals import Series
from etude.core.destinations import save_result
from etude.core.errors import UsageError
from etude.core.files import check_destination, write_bytes
from etude.core.synergies import Synergies, companions

Columns = list[tuple[str, Any]]


class Destination:
    """Making one refuses, before any work, to overwrite what is not an earlier analysis."""

    def __init__(self, path: Path, report: bool, inputs: Sequence[object]) -> None:
        check_destination(path, "synergies")
        self.path, self.report, self.beside = path, report, companions(path)
        self.earlier = Synergies.load(path).findings.get("written", []) if path.exists() else []
        read = {Path(x).resolve() for x in inputs if isinstance(x, str | Path)}
        mine = {path, *(self.beside[name] for name in self.beside.keys() & self.earlier)}
        for file in (path, *self.beside.values()):
            taken = file.resolve() in read or (file.exists() and file not in mine)
            if taken or path in self.beside.values():
                raise UsageError(f"That --out would overwrite {file}. Choose another name.")

    def write(self, found: Synergies, series: Series | None) -> None:
        """Without the whole `series`, there is no table of activations."""
        from etude.core.tables import write_table

        tables = {"weights": _weights(found)}
        tables |= {"activations": _activations(found, series)} if series else {}
        tables |= {"groups": _group_weights(found)} if found.groups else {}

        def save(path: Path, written: list[str]) -> None:
            replace(found, findings=found.findings | {"written": written}).save(path)

        if self.path.exists():  # the same analysis again only adds what is missing
            save_result(self.path, lambda path: save(path, self.earlier))
        save(self.path, list(dict.fromkeys([*self.earlier, *tables, *["report"] * self.report])))
        for name, columns in tables.items():
            if not self.beside[name].exists():
                write_table(self.beside[name], columns)
        if self.report and not self.beside["report"].exists():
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
    values = np.asarray(found.activations)
    columns: Columns = [("row", np.arange(len(values)))]
    if series.groups is not None:
        labels = series.groups.astype(str) if series.groups.dtype == object else series.groups
        columns.append((series.grouping, labels))
    if series.clock is not None:
        columns.append(("time", series.clock))
    return [*columns, *zip(found.labels, values.T.astype(np.float32), strict=True)]
