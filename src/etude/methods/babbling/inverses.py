"""From goals to movements and back, in scaled units. Each kind is built from its `arrays`."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from etude.numerics import surface
from etude.numerics.arrays import Array, Weights
from etude.numerics.exact_surface import fit_robustly
from etude.numerics.gaussian_process import unit_bumps
from etude.numerics.surface import Surface

NEIGHBOURS = 48
CARRIED = ("metric", "centres", "heights", "offset", "error", "size", "trend")
"""What one fit of a model hands on to the next."""
_EXACT_ROWS, _EXACT_VALUES = 1000, 48_000
"""An exact surface has at most so many centres. It is tried while movements times parameters is
under the second figure; beyond that, the movements that it leaves out matter more."""
_LUCK = 2.0
"""Under noise, a large correction may rest on one lucky movement. This weighs that fear."""
_ANCHORS, _RADIUS = 10, 0.2
"""As published: the nearest outcomes that are tried, and how far apart the parameters of one
neighbourhood may be, in root mean square."""


class Answer(NamedTuple):
    parameters: Array
    outcomes: Array
    """As predicted."""
    variance: Array


def _nearest(tree: KDTree, points: Array, count: int = NEIGHBOURS) -> Array:
    return tree.query(points, range(1, min(count, tree.n) + 1))[1]


def local_inverse(parameters: Array, outcomes: Array, goals: Array) -> tuple[Answer, Array]:
    """SGIM-D's (Nguyen and Oudeyer, 2014), from each goal's neighbours, nearest first.

    It blends the one neighbourhood of parameters that is nearest and steadiest, since the mean of
    two distant solutions is none. Also returns which neighbours are in it.
    """
    misses, rows = np.linalg.norm(outcomes - goals[:, None], axis=-1), np.arange(len(goals))
    apart = np.square(parameters[:, :_ANCHORS, None] - parameters[:, None]).mean(-1)
    near = apart < _RADIUS**2
    shares = near / near.sum(-1, keepdims=True)
    variance = shares @ np.square(outcomes).sum(-1, keepdims=True) - np.square(
        shares @ outcomes
    ).sum(-1, keepdims=True)
    spread = np.sqrt(variance[..., 0].clip(0))
    best = (misses[:, :_ANCHORS] + spread / 2).argmin(1)
    members = near[rows, best]
    weights = members * np.exp(-np.square(misses / (misses[rows, best, None] + 1e-12)) / 2)
    weights = (weights / weights.sum(1, keepdims=True))[:, None]
    blend = (weights @ parameters)[:, 0], (weights @ outcomes)[:, 0]
    return Answer(
        *blend, (weights[:, 0] * np.square(outcomes - blend[1][:, None]).sum(-1)).sum(1)
    ), members


class Local:
    """Looks movements up. Its arrays are `parameters` and `outcomes`."""

    def __init__(self, arrays: Weights) -> None:
        self.arrays, self.parameters, self.outcomes = (
            arrays,
            arrays["parameters"],
            arrays["outcomes"],
        )

    @cached_property
    def _by_outcome(self) -> KDTree:
        return KDTree(self.outcomes)

    @cached_property
    def _by_parameters(self) -> KDTree:
        return KDTree(self.parameters)

    def reach(self, goals: Array) -> Answer:
        rows = _nearest(self._by_outcome, goals)
        return local_inverse(self.parameters[rows], self.outcomes[rows], goals)[0]

    def predict(self, parameters: Array) -> Array:
        rows = _nearest(self._by_parameters, parameters, 5)
        weights = 1 / (np.square(self.parameters[rows] - parameters[:, None]).sum(-1) + 1e-12) ** 2
        return (weights[..., None] * self.outcomes[rows]).sum(1) / weights.sum(1, keepdims=True)


class Patches(NamedTuple):
    """For each of some rows, a small Gaussian process of what the surface misses near it."""

    centres: Array
    precision: Array
    heights: Array


class Modelled:
    """Inverts a forward model: one smooth surface, corrected near each answer by what real
    movements there did.

    Its arrays are those of the Surface; the `parameters` and `outcomes` of movements, and the
    parameters of those that `failed`; and the correction's `share` of the surface's squared error,
    the rest being noise, and `sharpness`, its metric as a multiple of the surface's.
    """

    def __init__(self, arrays: Weights) -> None:
        self.arrays, self.parameters = arrays, arrays["parameters"]
        self.surface = Surface.of(arrays)
        self.share, self.fine = float(arrays["share"]), arrays["sharpness"] * self.surface.metric
        smooth = self.surface(self.parameters)
        self.residuals = arrays["outcomes"] - smooth
        self.outcomes = smooth + self.share * self.residuals
        """With the noise taken out, as far as can be."""

    @cached_property
    def by_outcome(self) -> KDTree:
        return KDTree(self.outcomes)

    @cached_property
    def _by_parameters(self) -> KDTree:
        return KDTree(self.parameters @ self.fine[:, -8:])  # the metric's longest axes are last

    def patches(self, rows: Array) -> Patches:
        centres = self.parameters[rows] @ self.fine
        gram = self.share * unit_bumps(centres, centres) + (1.0001 - self.share) * np.eye(
            rows.shape[1]
        )
        precision = self.share * np.linalg.inv(gram)
        return Patches(centres, precision, precision @ self.residuals[rows])

    def _forward(self, patches: Patches, x: Array) -> tuple[Array, Array]:
        """Outcomes and Jacobians, for (patches, tries, parameters)."""
        values, slopes = self.surface.with_slopes(x.reshape(-1, x.shape[-1]))
        z, values = x @ self.fine, values.reshape(*x.shape[:2], -1)
        terms = unit_bumps(z, patches.centres)[:, :, None] * patches.heights.mT[:, None]
        added = terms.sum(-1)
        bends = (terms @ patches.centres[:, None] - added[..., None] * z[:, :, None]) @ self.fine.T
        return values + added, slopes.reshape(bends.shape) + bends

    def predict(self, parameters: Array) -> Array:
        rows = _nearest(self._by_parameters, parameters @ self.fine[:, -8:])
        return self._forward(self.patches(rows), parameters[:, None])[0][:, 0]

    def reach(self, goals: Array, tries: int = 6, steps: int = 0, stride: float = 0.25) -> Answer:
        """Levenberg-Marquardt from the nearest movements; then the one expected to miss least.

        By default it takes 3 steps, or 8 on an exact surface, whose movements lie further apart.
        """
        steps = steps or (8 if self.surface.amplitude else 3)
        rows = _nearest(self.by_outcome, goals, NEIGHBOURS if self.share else tries)
        patches, anchors = self.patches(rows), self.parameters[rows[:, :tries]]
        x = self._descend(patches, anchors, goals, steps, stride)
        x = np.where(self._looks_bound_to_fail(x, anchors)[..., None], anchors, x)
        x = np.concatenate([x, anchors[:, :2]], 1)
        flat, bumps = x.reshape(-1, x.shape[-1]), unit_bumps(x @ self.fine, patches.centres)
        added = bumps @ patches.heights
        values = self.surface(flat).reshape(added.shape) + added
        known = (bumps @ patches.precision * bumps).sum(-1).clip(0, 1)
        rough = self.share * np.square(self.residuals[rows]).sum(-1).mean(1, keepdims=True)
        variance = (self.surface.variance(flat).reshape(x.shape[:2]) + rough) * (1 - known)
        variance += _LUCK * (1 - self.share) * np.square(added).sum(-1)
        best = (np.square(goals[:, None] - values).sum(-1) + 2 * variance).argmin(1)
        return Answer(*(found[np.arange(len(goals)), best] for found in (x, values, variance)))

    def _descend(
        self, patches: Patches, x: Array, goals: Array, steps: int, stride: float
    ) -> Array:
        """Take damped steps from `x` (goals, tries, parameters), each no longer than `stride`.

        On an exact surface, a step that misses by more is taken back and tried at half the length.
        """
        spread = np.sqrt(self.outcomes.var(0).sum()) + 1e-100
        careful, last = bool(self.surface.amplitude), tuple[Array, ...]()
        for step in range(steps + careful):
            values, slopes = self._forward(patches, x)
            miss = (goals[:, None] - values)[..., None]
            wide = np.linalg.norm(miss, axis=-2, keepdims=True)  # out of reach, it becomes descent
            damping = (1e-4 * spread**2 + 0.2 * spread * wide) * np.eye(goals.shape[1])
            pinned = (np.abs(x) >= 1) & ((slopes * miss).sum(-2) * x > 0)
            slopes = slopes * ~pinned[..., None, :]
            change = (slopes.mT @ np.linalg.solve(slopes @ slopes.mT + damping, miss))[..., 0]
            change *= stride / np.maximum(np.linalg.norm(change, axis=-1, keepdims=True), stride)
            now: tuple[Array, ...] = (x, change, wide[..., 0])
            if careful and last:
                worse = now[2] > last[2]
                retry = (last[0], last[1] / 2, last[2])
                now = tuple(np.where(worse, *pair) for pair in zip(retry, now, strict=True))
            last = now
            x = now[0] if step == steps else (now[0] + now[1]).clip(-1, 1)
        return x

    def _looks_bound_to_fail(self, x: Array, anchors: Array) -> Array:
        """Whether a movement that failed is nearer than the one that each was derived from."""
        if not len(failed := self.arrays["failed"]):
            return np.zeros(x.shape[:2], bool)
        return unit_bumps(x, failed).max(-1) > np.exp(-np.square(x - anchors).sum(-1) / 2)


def fit_model(
    fitted: Weights, x: Array, y: Array, failed: Array, noise: float, rng: np.random.Generator
) -> Modelled:
    """Add the local correction to a surface. `noise` is a repeat's expected squared miss."""
    arrays = fitted | {"parameters": x, "outcomes": y, "failed": failed[-1000:]}
    share, smooth = np.clip(1 - noise / arrays["error"] ** 2, 0, 1), Surface.of(fitted)
    if smooth.amplitude and np.square(smooth(x) - y).sum(1).mean() < 0.05 * smooth.error**2:
        share = 0.0  # the surface passes through every movement, so there is nothing to correct
    model = Modelled(arrays | {"share": share * (share > 0.5), "sharpness": 1.0})
    arrays = model.arrays | {"sharpness": _sharpness(model, rng)}
    return Modelled({name: np.asarray(value) for name, value in arrays.items()})


def exact_surface(x: Array, y: Array) -> tuple[Weights, Array]:
    """Return the arrays of an exact surface, which suits few movements, and the rows it trusts."""
    found, kept = fit_robustly(x, y)
    return found._asdict() | {"size": found.size, "trend": 1.3}, kept


def refined(model: Modelled, noise: float, rng: np.random.Generator) -> Modelled:
    """Return the model with an exact surface in place of its sparse one, where that suits it.

    It suits a robot whose error is not mostly noise, unless it predicts left-out rows far worse.
    Where no smooth surface comes near, the sparse one's local corrections are the safer.
    """
    x, y = model.parameters, model.arrays["outcomes"]
    if model.surface.amplitude or not model.share or x.size > _EXACT_VALUES:
        return model
    if model.surface.error > 0.1 * np.sqrt(y.var(0).sum()):
        return model
    rows = np.linspace(0, len(x) - 1, min(len(x), _EXACT_ROWS)).astype(int)
    fitted, kept = exact_surface(x[rows], y[rows])
    if fitted["error"] > 2 * model.surface.error:
        return model
    x, y = (np.delete(values, rows[~kept], 0) for values in (x, y))
    return fit_model(fitted, x, y, model.arrays["failed"], noise, rng)


def sparse_surface(earlier: Weights, x: Array, y: Array, rng: np.random.Generator) -> Weights:
    """Return the arrays of a sparse surface, going on from the `earlier` one's metric, if any.

    One other size of the metric is tried each time, so that a fit takes two passes.
    """
    count = int(np.clip(13 * np.sqrt(len(x)), 200, 900))
    centres = x[rng.permutation(len(x))[:count]]
    if earlier:
        size, last = float(earlier["size"]), Surface.of(earlier | {"doubt": None})
    else:
        size, last = 0.7, surface.fit(surface.sized(np.eye(x.shape[1]), x, 0.7), x, y, centres)
        for _ in range(2):
            last = surface.fit(surface.better_metric(last, centres, size), x, y, centres)
    metric, trend = surface.better_metric(last, centres, size), float(earlier.get("trend", 1.3))
    fits = [surface.fit(metric * factor, x, y, centres) for factor in (1, trend)]
    # When in doubt, the smoother is taken.
    changed = bool(fits[1].error * trend ** (10 / len(x)) < fits[0].error)
    carried = {"size": size * trend**changed, "trend": trend if changed else 1 / trend}
    return fits[changed]._asdict() | carried


def _sharpness(model: Modelled, rng: np.random.Generator) -> float:
    """That with which patches best predict their own movements, each left out in turn."""
    rows = _nearest(model.by_outcome, rng.choice(model.outcomes, 40))
    options, errors = 2.0 ** np.arange(6), []
    for option in options if model.share else ():
        model.fine = option * model.surface.metric
        _, precision, heights = model.patches(rows)
        errors.append(
            np.linalg.norm(heights / np.diagonal(precision, 0, 1, 2)[..., None], axis=-1).mean()
        )
    return options[np.argmin(errors or [0])]


INVERSES: dict[str, type[Local | Modelled]] = {"local": Local, "model": Modelled}
