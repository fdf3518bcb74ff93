"""Policy: raw observation and memory in, action and memory out."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from etude.core.errors import UsageError, unknown
from etude.core.files import PathLike, read_arrays, reading, write_arrays, write_bytes
from etude.core.spaces import Actions, Observations
from etude.core.stages import KINDS, Stage, memory_size, needs_task, run_stages
from etude.core.task import Task
from etude.numerics.arrays import Array

MAX_STAGES = 200
TASK_COPY = "inputs/task.zip"
"""Within a run."""
_BESIDE = ".task.zip"


@dataclass(frozen=True, eq=False)
class Policy:
    """A chain of stages, normaliser included, that acts with NumPy alone.

    >>> memory = policy.reset()
    >>> action, memory = policy(observation, memory)
    """

    task: str
    """Empty for an imported policy that was given none."""
    observations: Observations = field(repr=False)
    actions: Actions = field(repr=False)
    stages: tuple[Stage, ...] = field(repr=False)
    parameters: dict[str, float] = field(default_factory=dict)
    """The task's parameters when the policy was trained."""
    definition: str | bytes = field(default="", repr=False)
    """The text of a Pinball layout, or a zip of a task file and its model if they are at hand."""

    @classmethod
    def on(cls, task: Task, stages: Sequence[Stage], parameters: Mapping[str, float]) -> "Policy":
        """`parameters` are those that were moved from the task's defaults."""
        values = task.default_parameters() | dict(parameters)
        return cls(
            task.name, task.observations, task.actions, tuple(stages), values, task.definition
        )

    def reset(self, batch: int | None = None) -> Array:
        """The memory to start an episode with, or one row for each of `batch` episodes."""
        size = memory_size(self.stages)
        return np.zeros(size if batch is None else (batch, size), np.float32)

    def __call__(
        self, observation: Any, memory: Array, rng: np.random.Generator | None = None
    ) -> tuple[Array, Array]:
        """Act on one observation or a batch: deterministically, or exploring if given `rng`."""
        if needs_task(self.stages):
            raise UsageError(
                "This policy's controller acts at every physics step, so it runs only inside its "
                "task: in eval, record and video. To use one elsewhere, train it with feedback "
                '"control".'
            )
        columns = self.observations.flatten(observation)
        expected = (*columns.shape[:-1], memory_size(self.stages))
        if np.shape(memory) != expected:
            if np.shape(memory) != expected[-1:]:
                raise UsageError(
                    f"The memory should have shape {expected}, not {np.shape(memory)}. Start each "
                    "episode with policy.reset(), then pass back the memory that each call returns."
                )
            memory = np.broadcast_to(memory, expected)
        outputs, memory = self.trace(columns, memory, rng)
        return self.actions.unflatten(outputs["action"]), memory

    def trace(
        self, columns: Array, memory: Array, rng: np.random.Generator | None = None
    ) -> tuple[dict[str, Array], Array]:
        """Every stage's output for flat observations, the last being `action`; and the memory."""
        return run_stages(
            np, self.stages, columns[..., : len(self.observations.names)], memory, rng
        )

    def require_fit(self, task: Task) -> None:
        """Refuse a task whose observations or actions differ from those it was trained on."""
        mine, theirs = self.observations, task.observations
        if mine.parts != theirs.parts or not self.actions.matches(task.actions):
            alike = len(mine.names) == len(theirs.names) and mine.parts != theirs.parts
            raise UsageError(
                f"This policy has the wrong shape for {task.name}. It takes {len(mine.names)} "
                f"observations and gives {self.actions}; the task shows {len(theirs.names)}"
                f"{', laid out differently,' * alike} and takes {task.actions}. "
                f"Use it where it was trained{f', on {self.task}' * bool(self.task)}."
            )

    def save(
        self, path: PathLike, critic: tuple[Stage, ...] = (), *, with_task: bool = False
    ) -> None:
        """Write one file with all that the policy needs to act. It never holds a user's model.

        Args:
            path: The file to write.
            critic: The stages of a critic, which a run's snapshots keep.
            with_task: If the task came from a task file, also write that file and its model to
                PATH.task.zip. While the two stay together, `eval` and `video` need no `task`.
        """
        header: dict[str, Any] = {
            "task": self.task,
            "parameters": self.parameters,
            "observations": asdict(self.observations),
            "actions": asdict(self.actions),
        }
        arrays: dict[str, Array] = {}
        if isinstance(self.definition, str):
            header |= {"definition": self.definition} if self.definition else {}
        elif with_task:
            write_bytes(Path(f"{os.fspath(path)}{_BESIDE}"), self.definition)
            header["task_copy"] = True
        for chain, stages in (("policy", self.stages), ("critic", critic)):
            header[chain] = [
                {"name": s.name, "kind": s.kind, "settings": s.settings} for s in stages
            ]
            arrays |= {f"{chain}/{s.name}/{key}": a for s in stages for key, a in s.arrays.items()}
        write_arrays(Path(path), "policy", header, arrays)

    @classmethod
    def load(cls, path: PathLike) -> "Policy":
        path = Path(path)
        header, arrays = read_arrays(path, "policy")
        with reading(path, "policy"):
            policy = cls(
                str(header["task"]),
                Observations.from_json(header["observations"]),
                Actions.from_json(header["actions"]),
                _stages(header, arrays, "policy"),
                dict(header["parameters"]),
                _definition(path, header, arrays),
            )
            policy.check()
        return policy

    def check(self) -> None:
        """Raise ValueError unless all weights are finite and the stages fit each other."""
        for stage in self.stages:
            for name, array in stage.arrays.items():
                if not np.isfinite(array).all():
                    raise ValueError(f"{stage.name}/{name} is not finite")
        nothing = np.zeros(len(self.observations.names), np.float32)
        self.actions.unflatten(self.trace(nothing, self.reset())[0]["action"])


def _definition(path: Path, header: dict[str, Any], arrays: dict[str, Array]) -> str | bytes:
    """The task's files: from the policy file of 0.6.0 that holds them, or from beside the file."""
    if "definition" in arrays:
        return arrays["definition"].tobytes()
    path, copy = path.resolve(), None
    if header.get("task_copy"):
        copy = path.with_name(path.name + _BESIDE)
    elif path.parent.name == "snapshots":
        copy = path.parent.parent / TASK_COPY
    elif path.name == "policy.safetensors":
        copy = path.parent / TASK_COPY
    return copy.read_bytes() if copy and copy.is_file() else str(header.get("definition", ""))


def load_critic(path: PathLike) -> tuple[Stage, ...]:
    """The critic that a snapshot keeps beside its policy."""
    header, arrays = read_arrays(Path(path), "policy")
    with reading(Path(path), "policy"):
        return _stages(header, arrays, "critic")


def _stages(header: dict[str, Any], arrays: dict[str, Array], chain: str) -> tuple[Stage, ...]:
    stages = []
    if len(header[chain]) > MAX_STAGES:
        raise ValueError(f"it has {len(header[chain]):,} stages, and the limit is {MAX_STAGES}")
    for saved in header[chain]:
        if saved["kind"] not in KINDS:
            raise unknown("kind of stage", saved["kind"], KINDS, "A newer etude may have made it.")
        prefix = f"{chain}/{saved['name']}/"
        own = {key.removeprefix(prefix): a for key, a in arrays.items() if key.startswith(prefix)}
        stages.append(Stage(saved["name"], saved["kind"], saved["settings"], own))
    return tuple(stages)
