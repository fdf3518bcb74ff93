"""Stable-Baselines3 and sb3-contrib checkpoints as policies, without PyTorch."""

import base64
import json
import re
import zipfile
import zlib
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces
from scipy.linalg import block_diag

from etude.bodies.gym_spaces import read_actions, read_bounds, read_observations
from etude.core.errors import UsageError
from etude.core.files import reading
from etude.core.policy import Policy
from etude.core.spaces import Observations
from etude.core.stages import Stage, linear_stage
from etude.core.time_feature import TIME_FEATURE
from etude.interop import pickles
from etude.interop.pickles import entries, numbers, unpickle
from etude.interop.sb3_network import FAMILIES, Actor
from etude.numerics.arrays import Array

_ACTIVATIONS = {"Tanh": "tanh", "ReLU": "relu", "ELU": "elu", "LeakyReLU": "leaky", "SiLU": "silu"}
_CRITICS = re.compile(
    r"(mlp_extractor\.)?(value_net|lstm_critic|critic|vf_features_extractor|\w+_target\.)"
)
_SUPPORTED = (
    "etude imports the stock policies of PPO, RecurrentPPO, A2C, TRPO, SAC, TQC, TD3, DDPG, DQN "
    "and QR-DQN."
)


class Checkpoint:
    """What `model.save` wrote. Each array of the actor is taken once, and none may be left."""

    def __init__(self, path: Path) -> None:
        self.path = path
        with reading(path, "checkpoint", "a Stable-Baselines3"):
            try:
                with zipfile.ZipFile(path) as archive:
                    self.data = json.loads(pickles.member(archive, "data"))
                    self._read_design()
                    weights = pickles.member(archive, "policy.pth")
                self.arrays = pickles.tensors(weights, lambda name: not _CRITICS.match(name))
            except (zipfile.BadZipFile, zlib.error, RuntimeError) as error:
                raise ValueError(error) from error

    def _read_design(self) -> None:
        module = self.data["policy_class"].get("__module__", "an unknown module")
        if module not in FAMILIES:
            raise self.refusal(f"a policy from {module}")
        self.family = FAMILIES[module]
        self.options = self._value("policy_kwargs")
        extractor = getattr(self.options.get("features_extractor_class"), "name", "")
        if extractor not in ("", "FlattenExtractor", "CombinedExtractor"):
            raise self.refusal(f"the features extractor {extractor}")
        usual = "Tanh" if self.family == "on-policy" else "ReLU"
        activation = getattr(self.options.get("activation_fn"), "name", usual)
        if activation not in _ACTIVATIONS:
            raise self.refusal(f"the activation {activation}")
        self.activation = _ACTIVATIONS[activation]
        self.shown = self._space(self._value("observation_space"))
        self.observations = read_observations(self.shown, self.path.name)
        self.action_space = self._space(self._value("action_space"))
        self.actions = read_actions(self.action_space, self.path.name)
        self.last_shown, self.last_raw = map(self._rows, ("_last_obs", "_last_original_obs"))

    def refusal(self, what: str) -> UsageError:
        return UsageError(f"{self.path} uses {what}, which cannot be imported. {_SUPPORTED}")

    def _value(self, name: str) -> Any:
        value = self.data[name]
        return unpickle(base64.b64decode(value[":serialized:"])) if ":type:" in value else value

    def _space(self, saved: Any) -> spaces.Space:
        state = saved.state
        match saved.name:
            case "Box":
                low, high = numbers(state["low"]), numbers(state["high"])
                if low.dtype == np.uint8 and low.ndim == 3:
                    raise self.refusal("images")
                return spaces.Box(low, high, dtype=low.dtype.type)
            case "Discrete":
                first = int(numbers(state.get("start", 0)))
                return spaces.Discrete(int(numbers(state["n"])), start=first)
            case "MultiDiscrete":
                counts = numbers(state["nvec"])
                return spaces.MultiDiscrete(
                    counts, start=numbers(state.get("start", 0)) + 0 * counts
                )
            case "MultiBinary":
                return spaces.MultiBinary(state.get("_shape") or state["shape"])
            case "Dict":  # given as pairs, the keys keep the order in which the network saw them
                inner = entries(state["spaces"])
                return spaces.Dict([(key, self._space(x)) for key, x in inner.items()])
        raise self.refusal(f"a {saved.name} space")

    def _rows(self, name: str) -> Array | None:
        """Return the observations that the learner held under this name, a row for each copy."""
        with suppress(AttributeError, LookupError, TypeError, ValueError):  # only evidence
            if self.data.get(name):
                return read_rows(self._value(name), self.observations)
        return None

    @cached_property
    def was_normalised(self) -> bool:
        """Whether the last observations show that it was trained under VecNormalize.

        On-policy learners keep raw observations apart only then. Off-policy ones always keep two
        sets, which otherwise are those of consecutive steps, and so of one type and range.
        """
        shown, raw = self.last_shown, self.last_raw
        if raw is None or shown is None or self.family == "on-policy":
            return self.family == "on-policy" and self.data.get("_last_original_obs") is not None
        low, high = read_bounds(self.shown)
        raw_fits, shown_fits = (((low <= x) & (x <= high)).all() for x in (raw, shown))
        types = (_types(self._value(x)) for x in ("_last_obs", "_last_original_obs"))
        return bool(next(types) != next(types) or (raw_fits and not shown_fits))

    @cached_property
    def seems_normalised(self) -> bool:
        """Whether an off-policy learner's last float32 observations differ greatly in scale.

        Only a normaliser, or a reset from far away, brings values beyond 10 near to zero, or makes
        them all a hundred times as large.
        """
        if self.last_raw is None or self.last_shown is None or self.family == "on-policy":
            return False
        if np.dtype(np.float64) in _types(self._value("_last_original_obs")):
            return False  # a normaliser would have changed their type
        shown, raw = np.abs(self.last_shown), np.abs(self.last_raw)
        shrunk = (raw > np.maximum(10, 10 * shown)).all(0).any()
        return bool(shown.max() <= 10 and (shrunk or 0 < 100 * raw.max() < shown.max()))

    def policy(self, normaliser: Stage | None, horizon: int | None) -> Policy:
        """Return the actor behind any normaliser. `horizon` is the task's time limit, if known."""
        with reading(self.path, "checkpoint", "a Stable-Baselines3"):
            binary = isinstance(self.action_space, spaces.MultiBinary)
            design = self.family, self.activation, self.data, self.options, self.actions, binary
            stages = ([normaliser] if normaliser else []) + self._ordering()
            stages += Actor(arrays := dict(self.arrays), *design).stages()
            if arrays:
                raise self.refusal(f"the layer {min(arrays)}")
            seen = self._with_time_feature(bool(normaliser), horizon)
            policy = Policy("", seen, self.actions, tuple(stages))
            policy.check()
        return policy

    def _ordering(self) -> list[Stage]:
        """From etude's columns to the network's, whose one-hot codes ignore a space's `start`."""
        parts, stages = self.observations.parts, []
        if any(first for part in parts for first, _ in part.categories):
            blocks = [np.eye(n, k=k) for x in parts for k, n in x.categories or [(0, x.width)]]
            weight = block_diag(*blocks)
            stages.append(linear_stage("from_zero", weight, np.zeros(len(weight))))
        if isinstance(self.shown, spaces.Dict):
            keys = list(self.shown.spaces)
            places = np.repeat(
                [keys.index(str(x.path[0])) for x in parts], [x.width for x in parts]
            )
            columns = np.argsort(places, kind="stable")
            stages.append(Stage("visible", "select", {}, {"columns": columns}))
        return stages

    def _with_time_feature(self, normalised: bool, horizon: int | None) -> Observations:
        """Return the observations, with the column that TimeFeatureWrapper added named as such."""
        seen = self.observations
        edges = zip(seen.parts, accumulate(x.width for x in seen.parts), strict=True)
        ends = {x.path: end for x, end in edges if x.shape == (x.width,) and not x.categories}
        place = ends.get((), ends.get(("observation",), 0)) - 1
        if place < 0 or read_bounds(self.shown)[:, place].tolist() != [0, 1]:
            return seen
        rows = self.last_raw if normalised or self.was_normalised else self.last_shown
        steps = self.data.get("num_timesteps", 0) // self.data.get("n_envs", 1)
        if rows is not None and not _counts_down(rows[:, place], steps, horizon):
            return seen
        return replace(seen, names=(*seen.names[:place], TIME_FEATURE, *seen.names[place + 1 :]))


def _counts_down(values: Array, steps: int, horizon: int | None) -> bool:
    """Whether values seen after so many steps could be the share of the time limit that is left.

    They could not if they are no whole number of steps, or if they are the share that has gone.
    """
    limits = np.array([horizon] if horizon else [*range(50, 2001, 50), 999])[:, None]
    whole = np.isclose(values, np.round(values * limits) / limits, 0, 2e-7).all(1)
    gone, left = (
        np.isclose(values, x, 0, 2e-7).all(1).any()
        for x in (steps % limits / limits, 1 - steps % limits / limits)
    )
    return bool(whole.any() and values.all() and (left or not gone))


def _types(saved: Any) -> list[np.dtype]:
    nested = isinstance(saved, dict) or saved.name == "OrderedDict"
    return [numbers(x).dtype for x in (entries(saved).values() if nested else [saved])]


def read_rows(saved: Any, observations: Observations) -> Array:
    """Return a pickled batch of observations as (copies, columns)."""
    nested = observations.parts[0].path
    batch = {key: numbers(x) for key, x in entries(saved).items()} if nested else numbers(saved)
    return np.atleast_2d(observations.flatten(batch))
