"""The stages that policies are made of, each written once for NumPy and JAX.

A stage is a kind, JSON settings and arrays. `KINDS` is the only place where a kind meets code, so
a file never names code to run.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from etude.core.spaces import Actions
from etude.numerics import feedback, frames, layers, orbit, servo
from etude.numerics.arrays import Array, Namespace, Weights, needs_float64
from etude.numerics.exploration import exploration_of
from etude.numerics.factorisation import activations_of


class Stage(NamedTuple):
    name: str
    """Names the stage's output in recordings."""
    kind: str
    settings: dict[str, Any]
    arrays: Weights

    @property
    def memory_size(self) -> int:
        return KINDS[self.kind].memory_size(self)


class Kind(NamedTuple):
    apply: Callable[[Namespace, Stage, Array, Array, Any], tuple[Array, Array]]
    """(xp, stage, input, own memory, generator or None) to (output, own memory)."""
    memory_size: Callable[[Stage], int] = lambda stage: 0
    observes: bool = False
    """Its input is a pair: that of the whole chain, and the output of the stage before."""


def _plain(function: Callable[[Namespace, Stage, Array], Array]) -> Kind:
    """A kind without memory or chance."""
    return Kind(lambda xp, stage, x, memory, rng: (function(xp, stage, x), memory))


def _select(xp: Namespace, stage: Stage, x: Array) -> Array:
    return x[..., stage.arrays["columns"]]


def _normalise(xp: Namespace, stage: Stage, x: Array) -> Array:
    """The output is float32. A float64 input keeps its digits only against a float64 mean."""
    mean, limit = stage.arrays["mean"], xp.asarray(stage.settings["clip"], np.float32)
    x = x if mean.itemsize > 4 else xp.asarray(x, np.float32)
    scaled = xp.asarray((x - mean) / stage.arrays["sd"], np.float32)
    return xp.minimum(xp.maximum(scaled, -limit), limit)


def _dense(xp: Namespace, stage: Stage, x: Array) -> Array:
    return layers.dense(xp, stage.arrays, x, stage.settings["activation"])


def _explore(xp: Namespace, stage: Stage, x: Array, memory: Array, rng: Any) -> tuple[Array, Array]:
    exploration = exploration_of(stage.settings)
    if rng is None:
        return exploration.mode(xp, stage.arrays, x), memory
    noise = exploration.noise(rng, stage.arrays, x.shape[:-1])
    return exploration.sample(xp, stage.arrays, x, noise), memory


def _sequence(xp: Namespace, stage: Stage, x: Array, clock: Array, rng: Any) -> tuple[Array, Array]:
    """Fixed outputs, one after another, whatever is observed."""
    outputs = xp.asarray(stage.arrays["outputs"])
    return outputs[clock[..., 0].astype(int) % len(outputs)], clock + 1


def _bound(xp: Namespace, stage: Stage, x: Array) -> Array:
    """Map [-1, 1] onto the action range and clip; or squash into it with tanh."""
    low, high = stage.arrays["low"], stage.arrays["high"]
    x = xp.tanh(x) if stage.settings["squash"] else x
    x = xp.minimum(xp.maximum((high + low) / 2 + (high - low) / 2 * x, low), high)
    return xp.round(x) if stage.settings.get("whole") else x


def _countdown(xp: Namespace, stage: Stage, x: Array, clock: Array, rng: Any) -> Any:
    """Insert the share of the episode that is left, as the column at `place`."""
    place, left = stage.settings["place"], 1 - clock / stage.settings["horizon"]
    return xp.concatenate([x[..., :place], left, x[..., place:]], -1), clock + 1


def _encode(xp: Namespace, stage: Stage, x: Array) -> Array:
    """A signal, through any `curve`, to its synergies' activations. It runs on NumPy alone."""
    arrays, rows = stage.arrays, np.atleast_2d(x)
    rows = np.interp(rows, *arrays["curve"]) if "curve" in arrays else rows
    found = activations_of(rows, arrays["weights"], arrays.get("encoder"))
    return found.reshape(*x.shape[:-1], -1).astype(x.dtype)


def _decode(xp: Namespace, stage: Stage, x: Array) -> Array:
    """The mix of synergies, through any `curve`; plus any inputs that follow their activations."""
    arrays, count = stage.arrays, len(stage.arrays["weight"])
    mix = layers.linear(arrays, x[..., :count])
    mix = xp.interp(mix, *arrays["curve"]) if "curve" in arrays else mix
    return (mix + x[..., count:] if x.shape[-1] > count else mix).astype(x.dtype)


def _aim(xp: Namespace, stage: Stage, x: Array) -> Array:
    x, limit = xp.tanh(x) if stage.settings["squash"] else x, stage.arrays["limit"]
    return xp.minimum(xp.maximum(stage.arrays["scale"] * x, -limit), limit)


def _servo(xp: Namespace, stage: Stage, x: tuple[Array, Array]) -> Array:
    joints = servo.read_joints(xp, stage.arrays, xp.asarray(x[0], np.float32))
    return servo.command(xp, stage.arrays, stage.settings, x[1], joints, joints)


def _drive(xp: Namespace, stage: Stage, x: tuple[Array, Array]) -> Array:
    """From [-1, 1] to `middle`, give or take `reach`, plus whichever observations it `follow`s.
    Where `squared`, the way up from the lower end is."""
    arrays, command = stage.arrays, xp.tanh(x[1]) if stage.settings["squash"] else x[1]
    command = xp.minimum(xp.maximum(command, -1), 1)
    command = command + arrays["squared"] * (command * command - 1) / 2
    action = x[0] @ arrays["follow"] + arrays["middle"] + arrays["reach"] * command
    return xp.minimum(xp.maximum(action, arrays["low"]), arrays["high"])


def _options(xp: Namespace, stage: Stage, x: Array, memory: Array, rng: Any) -> tuple[Array, Array]:
    """A tree of options. Its first column is the skill in control, and the rest the action.

    It runs the code that it was trained with, which Numba compiles.
    """
    from etude.numerics import options

    tree = options.tree_of(stage.arrays, stage.settings, x.shape[-1])
    states, clock = np.array(x, float, ndmin=2), np.array(memory, np.int64, ndmin=2)
    draws = np.ones(clock.shape) if rng is None else rng.random(clock.shape)
    luck = draws / stage.settings["exploration"]
    moves = stage.arrays["moves"][options.act(tree, states, clock, luck)]
    chosen = np.hstack([clock[:, :1], moves], dtype=np.float32)
    return chosen.reshape(*x.shape[:-1], -1), clock.astype(np.float32).reshape(memory.shape)


KINDS = {
    "select": _plain(_select),
    "normalise": _plain(_normalise),
    "dense": _plain(_dense),
    "lstm": Kind(
        lambda xp, stage, x, memory, rng: layers.lstm(xp, stage.arrays, x, memory),
        lambda stage: 2 * stage.arrays["recurrent"].shape[-2],
    ),
    "baoding": Kind(
        lambda xp, stage, x, memory, rng: orbit.features(
            xp, stage.arrays, x, memory, stage.settings.get("bias", 0.0)
        ),
        lambda stage: orbit.MEMORY,
    ),
    "trunk frame": _plain(
        lambda xp, stage, x: frames.in_trunk_frame(xp, stage.arrays, stage.settings, x)
    ),
    "pilco": Kind(
        lambda xp, stage, x, memory, rng: feedback.control(
            xp, stage.arrays, stage.settings, x, memory
        ),
        lambda stage: feedback.memory_size(stage.arrays, stage.settings),
    ),
    "countdown": Kind(_countdown, lambda stage: 1),
    "sequence": Kind(_sequence, lambda stage: 1),
    "options": Kind(_options, lambda stage: 2),
    "explore": Kind(_explore),
    "bound": _plain(_bound),
    "aim": _plain(_aim),
    "servo": _plain(_servo)._replace(observes=True),
    "drive": _plain(_drive)._replace(observes=True),
    "encode": _plain(_encode),
    "decode": _plain(_decode),
    "round": _plain(lambda xp, stage, x: xp.round(x)),
    "shift": _plain(lambda xp, stage, x: x + np.float32(stage.settings["by"])),
}


def linear_stage(name: str, weight: Array, bias: Array) -> Stage:
    arrays = {"weight": weight.astype("f"), "bias": bias.astype("f")}
    return Stage(name, "dense", {"activation": "none"}, arrays)


def bounding_stage(name: str, low: Any, high: Any, squash: bool) -> Stage:
    bounds = {"low": np.array(low, "f"), "high": np.array(high, "f")}
    return Stage(name, "bound", {"squash": squash}, bounds)


def last_stage(actions: Actions, squash: bool) -> Stage:
    """From a sample to the action that the task takes."""
    if actions.discrete:
        first = list(actions.low) if actions.shape else actions.low[0]
        return Stage("action", "shift", {"by": first}, {})
    settings = {"squash": squash} | ({"whole": True} if actions.whole else {})
    return Stage("action", "bound", settings, {"low": actions.limits[0], "high": actions.limits[1]})


def observation_type(stages: Sequence[Stage], rows: Array = None) -> type:
    """Return float32, or float64 if that would blur the observations that the chain acts on.

    `rows` are some of those. If float32 holds them exactly, it is enough.
    """
    with np.errstate(over="ignore"):
        if rows is not None and np.array_equal(rows, rows.astype("f")):
            return np.float32
    scales = (x.arrays for x in stages if x.kind == "normalise" and x.arrays["mean"].itemsize > 4)
    ranges = [(x["mean"], x["sd"]) for x in scales]
    ranges += [(x.arrays["offset"], np.ones(1)) for x in stages if x.kind == "pilco"]
    if rows is not None and stages[0].kind == "options":
        varying = rows[:, np.ptp(rows, axis=0) > 0]
        ranges.append((varying.mean(0), varying.std(0)))
    return np.float64 if any(needs_float64(*x) for x in ranges) else np.float32


def needs_task(stages: Sequence[Stage]) -> bool:
    """Whether the chain ends in a controller that acts again at every physics step."""
    return stages[-1].settings.get("feedback") == "physics"


def apply_stage(stage: Stage, x: Array) -> Array:
    """The output of one that has no memory, on NumPy."""
    return KINDS[stage.kind].apply(np, stage, x, None, None)[0]


def memory_size(stages: Sequence[Stage]) -> int:
    return sum(stage.memory_size for stage in stages)


def with_memory(stages: Sequence[Stage], memory: Array) -> Iterator[tuple[Stage, Array]]:
    """Each stage beside its own columns of the chain's memory."""
    start = 0
    for stage in stages:
        end = start + stage.memory_size
        yield stage, memory[..., start:end]
        start = end


def run_stages(
    xp: Namespace,
    stages: Sequence[Stage],
    x: Array,
    memory: Array,
    rng: np.random.Generator | None = None,
) -> tuple[dict[str, Array], Array]:
    """One step through a chain. Returns every stage's output, by name, and the next memory."""
    outputs, remembered, first = {}, [], x
    for stage, own in with_memory(stages, memory):
        kind = KINDS[stage.kind]
        x, own = kind.apply(xp, stage, (first, x) if kind.observes else x, own, rng)
        outputs[stage.name] = x
        if own.shape[-1]:
            remembered.append(own)
    return outputs, xp.concatenate(remembered, -1) if remembered else memory
