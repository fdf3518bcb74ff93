"""Stable-Baselines3 and sb3-contrib checkpoints as policies, without PyTorch."""

import base64
import json
import re
import zipfile
import zlib
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from etude.bodies.gym_spaces import read_actions, read_observations
from etude.core.errors import UsageError
from etude.core.files import reading
from etude.core.policy import Policy
from etude.core.spaces import Actions, Observations
from etude.core.stages import Stage, last_stage
from etude.interop import pickles
from etude.interop.pickles import entries, numbers, unpickle
from etude.numerics.arrays import Array, Weights

_ON_POLICY = ("stable_baselines3.common.policies", "sb3_contrib.common.recurrent.policies")
_SOFT = ("stable_baselines3.sac.policies", "sb3_contrib.tqc.policies")
_ACTIVATIONS = {"Tanh": "tanh", "ReLU": "relu", "ELU": "elu", "LeakyReLU": "leaky", "SiLU": "silu"}
_CRITICS = re.compile(r"(mlp_extractor\.)?(value_net|lstm_critic|critic|vf_features_extractor)")
_NO_LIMIT = 1e30
_SUPPORTED = "etude imports the stock policies of PPO, RecurrentPPO and SAC (and A2C, TRPO, TQC)."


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
        if module not in (*_ON_POLICY, *_SOFT):
            raise self.refusal(f"a policy from {module}")
        self.soft = module in _SOFT
        self.options = self._value("policy_kwargs")
        extractor = getattr(self.options.get("features_extractor_class"), "name", "")
        if extractor not in ("", "FlattenExtractor", "CombinedExtractor"):
            raise self.refusal(f"the features extractor {extractor}")
        usual = "ReLU" if self.soft else "Tanh"
        activation = getattr(self.options.get("activation_fn"), "name", usual)
        if activation not in _ACTIVATIONS:
            raise self.refusal(f"the activation {activation}")
        self.activation = _ACTIVATIONS[activation]
        self.shown = self._space(self._value("observation_space"))
        self.observations = read_observations(self.shown, self.path.name)
        self.actions = read_actions(self._space(self._value("action_space")), self.path.name)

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
                return spaces.MultiDiscrete(numbers(state["nvec"]))
            case "MultiBinary":
                return spaces.MultiBinary(state.get("_shape") or state["shape"])
            case "Dict":  # given as pairs, the keys keep the order in which the network saw them
                inner = entries(state["spaces"])
                return spaces.Dict([(key, self._space(x)) for key, x in inner.items()])
        raise self.refusal(f"a {saved.name} space")

    @property
    def was_normalised(self) -> bool:
        """On-policy learners keep raw observations apart only under VecNormalize."""
        return not self.soft and self.data.get("_last_original_obs") is not None

    def policy(self, normalizer: Path | None) -> Policy:
        stages = _normalising(normalizer, self.observations) if normalizer else []
        with reading(self.path, "checkpoint", "a Stable-Baselines3"):
            stages += [*self._ordering(), *self._recurrent(), *self._hidden(), *self._head()]
            if self.arrays:
                raise self.refusal(f"the layer {min(self.arrays)}")
            policy = Policy("", self.observations, self.actions, tuple(stages))
            policy.check()
        return policy

    def _ordering(self) -> list[Stage]:
        if not isinstance(self.shown, spaces.Dict):
            return []
        parts, keys = self.observations.parts, list(self.shown.spaces)
        places = np.repeat([keys.index(str(x.path[0])) for x in parts], [x.width for x in parts])
        return [Stage("visible", "select", {}, {"columns": np.argsort(places, kind="stable")})]

    def _recurrent(self) -> list[Stage]:
        stages: list[Stage] = []
        while f"lstm_actor.weight_ih_l{len(stages)}" in self.arrays:
            weight, recurrent, *biases = (
                self.arrays.pop(f"lstm_actor.{name}_l{len(stages)}")
                for name in ("weight_ih", "weight_hh", "bias_ih", "bias_hh")
            )
            arrays = {"weight": weight.T, "recurrent": recurrent.T, "bias": sum(biases)}
            stages.append(Stage(f"lstm{len(stages) + 1}" if stages else "lstm", "lstm", {}, arrays))
        return stages

    def _hidden(self) -> list[Stage]:
        stages: list[Stage] = []
        for chain in ("mlp_extractor.shared_net", "mlp_extractor.policy_net", "actor.latent_pi"):
            place = 0  # each linear layer is followed by its activation
            while f"{chain}.{place}.weight" in self.arrays:
                name, settings = f"hidden{len(stages) + 1}", {"activation": self.activation}
                stages.append(Stage(name, "dense", settings, self._linear(f"{chain}.{place}")))
                place += 2
        return stages

    def _linear(self, name: str) -> Weights:
        take = self.arrays.pop
        return {"weight": take(f"{name}.weight").T, "bias": take(f"{name}.bias")}

    def _head(self) -> list[Stage]:
        clipped = "actor.mu.0.weight" in self.arrays
        head = self._linear("actor.mu" + ".0" * clipped if self.soft else "action_net")
        squash = self.soft or bool(self.options.get("squash_output"))
        if self.actions.discrete:
            kind = "categorical"
        elif self.data.get("use_sde"):
            kind = "sde"
            log_sd = self.arrays.pop("actor.log_std" if self.soft else "log_std")
            sd = np.exp(log_sd)
            if self.options.get("use_expln"):
                sd = np.where(log_sd > 0, np.log1p(np.abs(log_sd)) + 1, sd)
            head["log_sd"] = np.log(np.broadcast_to(sd, head["weight"].shape))
            if clipped:
                head["limit"] = np.float32(self.options.get("clip_mean", 2.0))
        elif self.soft:
            kind, spread = "state-gaussian", self._linear("actor.log_std")
            head |= {"sd_weight": spread["weight"], "log_sd": spread["bias"]}
        else:
            kind, head["log_sd"] = "gaussian", self.arrays.pop("log_std")
        if not (squash or self.actions.discrete):
            head = _in_half_ranges(head, self.actions)
        sample = Stage("sample", "explore", {"exploration": kind}, head)
        return [sample, last_stage(self.actions, squash)]


def _in_half_ranges(head: Weights, actions: Actions) -> Weights:
    """A head whose outputs are the actions themselves, as one that spans them with [-1, 1]."""
    middle, half = actions.middle, actions.half_range
    return {
        "weight": head["weight"] / half,
        "bias": (head["bias"] - middle) / half,
        "log_sd": head["log_sd"] - np.log(half),
    }


def _normalising(path: Path, observations: Observations) -> list[Stage]:
    with reading(path, "VecNormalize", "a Stable-Baselines3"):
        if path.stat().st_size > pickles.MAX_BYTES:
            raise UsageError(f"{path} is over 1 GB, too large for a normaliser.")
        state = unpickle(path.read_bytes()).state
        if not state["norm_obs"]:
            return []
        saved = state["obs_rms"]
        moments = saved if isinstance(saved, dict) else {None: saved}
        keys = state.get("norm_obs_keys") or moments
        own: dict[Any, Array] = {}
        for key in keys:
            mean, variance = (numbers(moments[key].state[x]).ravel() for x in ("mean", "var"))
            sd = np.sqrt(variance + numbers(state["epsilon"]))
            limit = np.full(len(mean), min(numbers(state["clip_obs"]), _NO_LIMIT))
            own[key] = np.array([mean, sd, limit], float)
    widths = {(*part.path, None)[0]: part.width for part in observations.parts}
    for key, block in own.items():
        if widths.get(key) != block.shape[1]:
            raise UsageError(
                f"{path} normalises {block.shape[1]} observations{f' under {key!r}' * bool(key)}, "
                f"but the policy takes {widths.get(key, len(observations.names))}. Give the "
                "normaliser that was saved with this checkpoint."
            )
    plain = np.array([[0], [1], [_NO_LIMIT]])
    mean, sd, limit = np.hstack([own.get(key, plain.repeat(n, 1)) for key, n in widths.items()])
    clip = limit.tolist() if np.ptp(limit) else limit[0].item()
    return [Stage("normalised", "normalise", {"clip": clip}, {"mean": mean, "sd": sd})]
