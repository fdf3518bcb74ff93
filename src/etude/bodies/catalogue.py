"""From what a user calls a task to the Task."""

import hashlib
import importlib
import importlib.util
import os
import re
import sys
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path
from types import ModuleType
from typing import Any, TypeAlias

from etude.bodies import dmc, myo
from etude.bodies.arm import ArmReach
from etude.bodies.baoding import BaodingP1, BaodingP1Aligned, BaodingP2
from etude.bodies.batched import BatchedTask
from etude.bodies.gym_mujoco import Ant, HalfCheetah, Hopper, Reacher, Walker2d
from etude.bodies.layout import Layout
from etude.bodies.pendulum import Pendulum
from etude.bodies.pinball import LABEL as LAYOUT
from etude.bodies.pinball import HardPinball, Pinball, pinball_on
from etude.bodies.plants import PLANTS
from etude.bodies.playroom import Playroom
from etude.bodies.rig import LABEL as RIG
from etude.bodies.rig import Rig, is_rig, no_simulator
from etude.core.errors import UsageError, unknown
from etude.core.files import PathLike, cache_folder, has_suffix, read_toml
from etude.core.policy import TASK_COPY
from etude.core.run import Run
from etude.core.settings import PYTHON
from etude.core.task import Task

TaskSource: TypeAlias = PathLike | Callable[..., Any]
"""A built-in name, a task file, a Pinball layout, a Gymnasium id (also `module:Id`), a BatchedTask
class (also `module:Class`) or a factory of environments."""
OWN = "task "
"""Begins the name of a task that was read from a task file."""

_MUSCLES = (ArmReach, BaodingP1, BaodingP1Aligned, BaodingP2)
_MOTORS = (Pendulum, Reacher, Hopper, HalfCheetah, Walker2d, Ant)
_GOALS = (Pinball, HardPinball, Playroom)
BUILT_IN: dict[str, type[BatchedTask]] = {
    task.name: task for task in (*_MUSCLES, *_MOTORS, *PLANTS, *_GOALS, *dmc.TASKS)
}
_PRESETS = Path(__file__).parent.parent / "presets"
_MODEL_ROOT = re.compile(rb"(?:\s|\xef\xbb\xbf|<!--.*?-->|<[?!][^>]*>)*+<(?:mujoco|robot)\b", re.S)


def file_label(source: object) -> str:
    """Return the prefix of a task's name if `source` is a file's path, and "" if it is not.

    The prefix is OWN for a task file or a model, RIG for a rig and LAYOUT for a Pinball layout.
    A model is recognised by its content. The usual suffixes count too, so that a missing or
    damaged model is reported as such, and not as an unknown task.
    """
    if not isinstance(source, str | os.PathLike) or source in BUILT_IN:
        return ""
    if has_suffix(source, ".toml"):
        return RIG if is_rig(source) else OWN
    if _holds_model(Path(source)) or has_suffix(source, ".xml", ".mjcf", ".urdf"):
        return OWN
    return LAYOUT if has_suffix(source, ".cfg") else ""


def _holds_model(path: Path) -> bool:
    """Whether the path is that of a file whose root element is MJCF's or URDF's."""
    with suppress(OSError, ValueError):
        if path.is_file():
            with path.open("rb") as file:
                return bool(_MODEL_ROOT.match(file.read(2**16)))
    return False


def task_name(source: TaskSource) -> str:
    """What files call the task. Anything made in Python gets a label that cannot rebuild it."""
    if label := file_label(source):
        return label + Path(str(source)).stem
    if isinstance(source, str | os.PathLike):
        return os.fspath(source)
    if (
        isinstance(source, type)
        and issubclass(source, BatchedTask)
        and vars(source).get("definition")
    ):
        return source.name
    if not callable(source):
        raise UsageError(
            f"A task is a name or a function that makes a new environment, not {source!r}. "
            "Pass something like `lambda: gymnasium.make(...)`."
        )
    return PYTHON + getattr(source, "__qualname__", type(source).__name__)


def batched_class(source: TaskSource) -> type[BatchedTask] | None:
    if isinstance(source, type) and issubclass(source, BatchedTask):
        return source
    name, label = task_name(source), file_label(source)
    if label == LAYOUT:
        return pinball_on(name, Layout.read(Path(str(source))).text)
    if label == OWN:
        from etude.bodies.own.loading import design_of
        from etude.bodies.own.task import task_of

        return task_of(design_of(Path(str(source))), name)
    module, _, member = name.rpartition(":")
    if isinstance(source, str) and module and member.isidentifier():
        found = getattr(import_for_user(module), member, None)
        return found if isinstance(found, type) and issubclass(found, BatchedTask) else None
    return BUILT_IN.get(name)


def is_batched(source: TaskSource) -> bool:
    """Whether its copies cost next to nothing."""
    return batched_class(source) is not None


def recommended(source: TaskSource, preset: object = None) -> Mapping[str, Any]:
    """The settings that suit a task, or those of one of its presets."""
    batched = batched_class(source)
    if preset is not None:
        offered = batched.presets if batched else ()
        if preset not in offered:
            raise unknown(f"preset for {task_name(source)}", preset, offered)
        return read_toml(_PRESETS / f"{preset}.toml")
    if is_rig(source):
        return Rig(Path(str(source))).recommended_settings
    if batched:
        return batched.recommended
    return myo.RECOMMENDED if _is_myo(source) else {}


def definition_of(source: TaskSource) -> str | bytes:
    return batched.definition if (batched := batched_class(source)) else ""


def moved_parameters(source: TaskSource, values: Mapping[str, float]) -> dict[str, float]:
    """Those of the values that are not the task's defaults."""
    declared = batched.declared if (batched := batched_class(source)) else {}
    return {k: x for k, x in values.items() if k not in declared or declared[k].default != x}


def _is_myo(source: TaskSource) -> bool:
    return isinstance(source, str) and myo.registered(_find(source)[1])


def make_player(
    source: TaskSource,
    episodes: int,
    parameters: Mapping[str, float],
    threads: int = 1,
    pictures: bool = False,
) -> Task:
    """A task with as many copies as suit playing that many episodes."""
    # Each of MyoSuite's environments takes a third of a second to make, and 100 MB.
    copies = min(episodes, 128 if batched_class(source) else 1 if _is_myo(source) else 10)
    task = make_task(source, copies, threads, pictures=pictures)
    try:
        task.set_parameters(parameters)
    except UsageError:
        task.close()
        raise
    return task


def make_task(
    source: TaskSource,
    copies: int,
    threads: int = 1,
    workers: int | None = 0,
    pictures: bool = False,
    cut: int | None = None,
) -> Task:
    """Build a task with `copies` copies.

    A vector environment keeps its own number, and an environment whose instances cannot run side
    by side gets one.

    `workers` may be None, to measure how many help. `pictures` asks for a task that can draw
    itself. `cut` shortens the time limit.
    """
    name = task_name(source)
    if is_rig(source):
        raise no_simulator(name)
    if batched := batched_class(source):
        if workers:
            raise UsageError(
                f"{name} is stepped on threads, not in workers; leave `workers` unset."
            )
        task = batched(copies, threads)
        task.name, task.horizon = name, min(cut or task.horizon, task.horizon)
        return task

    from etude.bodies.gym_factory import adapt, factory_for

    factory = source if callable(source) else factory_for(*_find(name), pictures)
    return adapt(name, factory, copies, threads, workers, cut)


def _find(name: str) -> tuple[str, str]:
    """The module, if any, and the id of a registered environment."""
    import gymnasium

    module, _, env_id = name.rpartition(":")
    unlisted = not module and env_id not in gymnasium.registry
    if module == "myosuite" or (unlisted and myo.claims(env_id)):
        myo.register(env_id)
    if module:
        import_for_user(module)
    if env_id not in gymnasium.registry:
        others = sorted(x for x in gymnasium.registry if myo.claims(x) == myo.claims(env_id))
        hint = (
            "Or give a task file, FILE.toml. For an environment that another package or file "
            "registers, write module:Id. The robots fishing and planar-arm are for `etude explore`."
        )
        raise unknown("task", env_id, [*BUILT_IN, *others], hint)
    return module, env_id


def import_for_user(module: str) -> ModuleType:
    """Import a module that the user named, and remember that they did."""
    try:
        imported = importlib.import_module(module)
    except (ImportError, TypeError) as error:
        raise UsageError(
            f"Could not import {module!r}: {error}. Install it, or run from its folder."
        ) from error
    with suppress(OSError):
        consent = _consent_file(module)
        consent.parent.mkdir(parents=True, exist_ok=True)
        consent.touch()
    return imported


def _consent_file(module: str) -> Path:
    spec = None
    with suppress(ImportError, ValueError):
        spec = importlib.util.find_spec(module.partition(".")[0])
    place = spec and (spec.origin or list(spec.submodule_search_locations or ()))
    return cache_folder("modules") / hashlib.sha256(f"{module} {place}".encode()).hexdigest()


def run_task(run: Run, given: TaskSource | None) -> TaskSource:
    """A task that was read from files goes on as the run's own copy of them has it."""
    name = run.config["task"]
    if (copy := run.path / TASK_COPY).is_file():
        return stored_task(name, given, copy.read_bytes())
    if name.startswith(LAYOUT):
        return stored_task(name, given, run.policy.definition)
    return stored_task(name, given)


def stored_task(
    name: str,
    given: TaskSource | None,
    definition: str | bytes = "",
    told: str = "This was trained on",
    remedy: str = "give the same name with --task",
) -> TaskSource:
    """The task that the user gave, or else the one that a file names, if that is safe to build.

    A file never gets a module imported unless the user has named that same module before.
    """
    if given is not None:
        return given
    if not name:
        raise UsageError("This policy was imported without a task. Name one with --task.")
    if isinstance(definition, bytes):
        from etude.bodies.own.loading import design_in
        from etude.bodies.own.task import task_of

        return task_of(design_in(definition, name), name)
    if definition:
        return pinball_on(name, definition)
    if name.startswith(OWN):
        raise UsageError(
            f"This policy was trained on the {name}, and a policy file holds no model. Use the "
            "run folder in place of the file, or give the task file with --task."
        )
    if name.startswith(RIG):
        raise no_simulator(name)
    if name.startswith(PYTHON):
        raise UsageError(
            f"This was trained on a task made in Python ({name.removeprefix(PYTHON)}), which a "
            "file cannot rebuild. Pass it again as `task`."
        )
    module = name.rpartition(":")[0]
    if module and module not in sys.modules and not _consent_file(module).exists():
        raise UsageError(
            f"{told} {name!r}. etude does not import a module because a file names it. If you "
            f"trust that module, {remedy}."
        )
    return name
