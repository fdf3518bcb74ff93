"""CST (Konidaris et al., 2010): cut takes where another model explains them better."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

import numpy as np

from etude.core.errors import UsageError
from etude.core.seeds import generator
from etude.core.settings import Settings, setting
from etude.methods.skills.merging import Node, Skills, tree_of
from etude.methods.skills.regression import Regression, acted
from etude.methods.skills.settings import MAX_COLUMNS
from etude.methods.skills.takes import Take
from etude.numerics.changepoints import Detector
from etude.numerics.evidence import Prior, log_evidence

SHORTEST, PARTICLES = 4, 30
"""A segment's least length, in paced rows; and the particles that thinning keeps."""
MAX_ABSTRACTIONS = 100
_BLOCK = 20_000
_LOOSER = {"change": 0.75, "action": 1, "return": 30}
"""Multiplies the noise that labelling expects. A return varies with the pace of each repetition."""


@dataclass(frozen=True, kw_only=True)
class Cutting(Settings):
    target: Literal["change", "action", "return"] | None = setting(
        None, "What is explained; the action if there is one, or else the change, if unset."
    )
    granularity: float = setting(1.0, "Higher gives more segments.", 0.01, 100)
    seed: int = setting(0, "For thinning particles.", 0, 2**63 - 1)


class Piece(NamedTuple):
    """A segment. Its rows are counted within its take, and `end` is not one of them."""

    take: int
    start: int
    end: int
    skill: int
    abstraction: int
    margin: float | None
    """By how much the abstraction's log evidence beats the next best."""


class Cuts(NamedTuple):
    pieces: list[Piece]
    tree: list[Node]
    target: str
    abstractions: list[str]
    stride: int
    """How many rows were taken as one."""
    constant: list[str]
    """The columns that never change, which were left out."""


def cut(takes: Sequence[Take], library: Mapping[str, Sequence[int]], cutting: Cutting) -> Cuts:
    """`library` has each abstraction's columns. Without any, one model sees them all."""
    names = takes[0].names
    if len(names) > MAX_COLUMNS or len(library) > MAX_ABSTRACTIONS:
        raise UsageError(
            f"There are {len(names)} signals and {len(library)} abstractions; the limits are "
            f"{MAX_COLUMNS} and {MAX_ABSTRACTIONS}. Choose some with --columns."
        )
    target = cutting.target or ("action" if acted(takes) else "change")
    problem = Regression(takes, list(library.values()) or [range(len(names))], target)
    prior = problem.prior._replace(u=problem.prior.u / cutting.granularity)
    skills = Skills(prior._replace(u=prior.u * _LOOSER[target]))
    pieces, chains = [], [list[int]() for _ in takes]
    for number, found in enumerate(_detected(problem, prior, cutting)):
        rows = problem.paced[number].rows
        edges = np.concatenate([[0], rows[1:], [len(takes[number].values)]]).tolist()
        for start, end, model in (x for x in found if edges[x[0]] < edges[x[1]]):
            sums = [problem.sums(number, slice(start, end), q) for q in range(len(problem.groups))]
            rivals = [log_evidence(x, prior) for q, x in enumerate(sums) if q != model]
            margin = log_evidence(sums[model], prior) - max(rivals) if rivals else None
            skill = skills.label(sums[model], model)
            pieces.append(Piece(number, edges[start], edges[end], skill, model, margin))
            chains[number].append(skill)
    constant = [name for name, moves in zip(names, problem.moving, strict=True) if not moves]
    return Cuts(pieces, tree_of(chains), target, list(library), problem.stride, constant)


def _detected(
    problem: Regression, prior: Prior, cutting: Cutting
) -> Iterator[list[tuple[int, int, int]]]:
    """Each take's segments, in paced rows."""
    rng, models = generator(cutting.seed, "thinning"), range(len(problem.groups))
    sizes = [problem.features(0, slice(1), q).shape[1] for q in models]
    for number, targets in enumerate(problem.targets):
        shortest = min(SHORTEST, len(targets))
        detector = Detector(sizes, targets.shape[1], prior, problem.gamma, shortest, PARTICLES, rng)
        for first in range(0, len(targets), _BLOCK):
            rows = slice(first, first + _BLOCK)
            features = np.hstack([problem.features(number, rows, q) for q in models])
            detector.add(features, targets[rows], problem.odds(number, rows, cutting.granularity))
        yield detector.segments()


def described(takes: Sequence[Take], cuts: Cuts) -> dict[str, Any]:
    """Ready for JSON. Rows are counted within each file."""
    segments, skills = [], dict[int, Any]()
    for x in cuts.pieces:
        take, name = takes[x.take], cuts.abstractions[x.abstraction] if cuts.abstractions else None
        rows = {"file": take.file, "start": take.first + x.start, "end": take.first + x.end}
        chosen = {"abstraction": name, "margin": x.margin}
        segments.append(rows | {"skill": x.skill, "episode": x.take} | chosen)
        skill = skills.setdefault(
            x.skill, {"skill": x.skill, "segments": 0, "rows": 0, "abstraction": name}
        )
        skill["segments"] += 1
        skill["rows"] += x.end - x.start
    return {
        "segments": segments,
        "skills": list(skills.values()),
        "tree": [{"skill": x.skill, "next": x.parent, "segments": x.segments} for x in cuts.tree],
        "target": cuts.target,
        "columns": [name for name in takes[0].names if name not in cuts.constant],
        "stride": cuts.stride,
    }
