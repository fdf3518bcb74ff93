"""`report` and `video`."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from etude.api.configuration import stored_plan
from etude.api.playing import PolicySource, load, set_up
from etude.bodies.catalogue import TaskSource, run_task
from etude.bodies.rig import LABEL as RIG
from etude.core.destinations import View
from etude.core.episodes import record
from etude.core.errors import EtudeError, RenderError, UsageError
from etude.core.files import PathLike, require_suffix, write_bytes
from etude.core.policy import Policy
from etude.core.recording import Recording
from etude.core.run import Run
from etude.core.seeds import episode_seeds
from etude.core.settings import checked
from etude.core.threads import available_cores
from etude.numerics.arrays import Array
from etude.reports import film, plates

REPORT_SECONDS = 5.0
"""Of footage in a report."""
FLAT = "flat"
"""Within a run of skill chaining, the folder with the log of the same without options."""


def report(
    *runs: PathLike,
    out: PathLike | None = None,
    figures: str | None = None,
    task: TaskSource | None = None,
) -> Path:
    """Write one run's self-contained page, or a page that compares several, and return its path.

    Args:
        *runs: Run folders, finished or not.
        out: The page; by default the run's report.html, or comparison.html for several.
        figures: Also save each of the page's figures, as pdf or svg, with its numbers as CSV.
        task: The run's task again, if a file cannot rebuild it.
    """
    folders, kind = [Run(run) for run in runs], plates.checked_kind(figures)
    if not folders:
        raise UsageError("Give at least one run folder.")
    if task is not None and len(folders) > 1:
        raise UsageError("A comparison plays no episodes, so it takes no task.")
    threads = min(run.config.get("threads", available_cores()) for run in folders)
    path = Path(out or (folders[0].report_file if len(folders) == 1 else "comparison.html"))
    require_suffix(path, ".html", ".htm")
    subject = repr([run.path.resolve() for run in folders])
    own = len(folders) == 1 and path.resolve() == folders[0].report_file.resolve()
    view = None if own else View(path, subject, chosen=bool(out))
    path = view.path if view else path
    with plates.saved_beside(path, kind):
        if len(folders) == 1:
            # A page that shows the motion is not replaced by one that cannot.
            page = _run_page(folders[0], task, threads, strict=task is not None or path.exists())
        else:
            page = _comparison(folders)
        if view:
            view.write(page.encode())
        else:
            write_bytes(path, page.encode())
    return path


def _comparison(runs: Sequence[Run]) -> str:
    from etude.reports.page import comparison_page
    from etude.reports.repertoire_page import repertoire_page

    if all(explored := [run.config["algo"] == "explore" for run in runs]):
        return repertoire_page({f"{x.config['method']}: {x.path}": x for x in runs})
    if any(explored):
        raise UsageError(
            "A repertoire cannot be compared with a policy. Report on each kind alone."
        )
    return comparison_page(runs)


def write_report(run: Run, path: Path, task: TaskSource | None, threads: int) -> None:
    write_bytes(path, _run_page(run, task, threads, strict=False).encode())


def _run_page(run: Run, task: TaskSource | None, threads: int, strict: bool) -> str:
    """A report never fails for want of pictures: it says what is missing, and shows the rest.

    If `strict`, a task that cannot be played at all is an error.
    """
    if run.config["algo"] == "explore":
        from etude.reports.repertoire_page import repertoire_page

        return repertoire_page({str(run.path): run}, lambda: _movements(run, task, threads))
    if run.config["algo"] == "pilco" and not _may_play(run):
        from etude.reports.pilco_page import pilco_page

        return pilco_page(run, str)
    if run.config["algo"] == "chain":
        return _chain_page(run, task, threads, strict)
    motion: dict[str, Recording] = {}
    controller = ""
    footage: Future[bytes] = Future()
    with ThreadPoolExecutor(1) as pool:
        try:
            if not run.snapshot_file(0).exists():
                raise RenderError("The novice's snapshot has been deleted.")
            policies = {"novice": Policy.load(run.snapshot_file(0)), "expert": run.policy}
            if teacher := run.materials.expert:
                policies = {"novice": policies["novice"], "teacher": teacher, "taught": run.policy}
            with set_up(run.policy, task, 1, threads=threads, pictures=True) as show:
                motion = {name: record(show.task, x, show.seeds) for name, x in policies.items()}
                if (last := show.policy.stages[-1]).kind == "servo":
                    from etude.reports.controller_section import controller_section, step_responses

                    controller = controller_section(step_responses(show.task, last))
                seeds = episode_seeds(0, "play", film.episodes_in(REPORT_SECONDS, show.task))
                shots = [film.shoot(show.task, x, seeds, REPORT_SECONDS) for x in policies.values()]
            footage = pool.submit(film.develop, shots, ".mp4", (320, 240), threads)
        except EtudeError as error:
            if strict and isinstance(error, UsageError):
                raise
            footage.set_exception(RenderError(str(error)))
        if threads == 1:
            footage.exception()  # waits, so that only one core is busy

        return _page(run, motion, footage.result, controller)


def _may_play(run: Run) -> bool:
    """Return whether a PILCO run's page may play episodes, which it never does on hardware."""
    spare = run.config.get("eval_episodes") != 0 and not run.config["task"].startswith(RIG)
    return spare and run.finished and run.result.get("simulated", True)


def _chain_page(run: Run, task: TaskSource | None, threads: int, strict: bool) -> str:
    from etude.reports import markup
    from etude.reports.chain_page import chain_page

    played = layout = None
    try:
        with set_up(run.policy, task, 8, threads=threads) as show:
            played, layout = record(*show, most_steps=1500), getattr(show.task, "layout", None)
        with set_up(run.policy, task, 1, threads=threads, pictures=True) as show:
            shot = film.shoot(show.task, show.policy, show.seeds, 3 * REPORT_SECONDS)
        footage = markup.video([], lambda: film.develop([shot], ".mp4", (320, 240), threads))
    except EtudeError as error:
        if strict and isinstance(error, UsageError):
            raise
        footage = markup.warning(f"There is no video. {error}")
    flat = Run(run.path / FLAT)
    return chain_page(
        run, played, layout, flat.metrics if flat.metrics_file.exists() else None, footage
    )


def _movements(run: Run, task: TaskSource | None, threads: int) -> str:
    """A video of the answers to a few test goals, far apart, if the robot is a MuJoCo body."""
    from etude.bodies.robots import ROBOTS, make_robot
    from etude.methods.babbling.repertoire import Repertoire
    from etude.reports import markup

    plan, repertoire = stored_plan(run.config), Repertoire.load(run.repertoire_file)
    if not (plan.task in ROBOTS or plan.settings.site) or not len(repertoire.arrays["parameters"]):
        return ""
    try:
        with make_robot(run_task(run, task), plan.settings, 1, run.materials.actions) as robot:
            known, goals = (
                repertoire.outcomes.unscaled(repertoire.arrays["outcomes"]),
                robot.test_goals(),
            )
            goals = _far_apart(known if goals is None else goals, 3)
            footage = robot.film(repertoire.reach(goals), goals)
    except UsageError as error:
        return markup.note(f"There is no video. {error}")
    shots = [film.Shot(*footage)] if footage else []
    return (
        markup.video([], lambda: film.develop(shots, ".mp4", (480, 320), threads)) if shots else ""
    )


def _far_apart(points: Array, count: int) -> Array:
    chosen = [points.mean(0)]
    for _ in range(count):
        chosen.append(points[np.linalg.norm(points[:, None] - chosen, axis=-1).min(1).argmax()])
    return np.array(chosen[1:])


def _page(
    run: Run, motion: Mapping[str, Recording], footage: Callable[[], bytes], controller: str
) -> str:
    from etude.reports import markup
    from etude.reports.page import run_page
    from etude.reports.pilco_page import pilco_page

    if run.config["algo"] == "pilco":
        return pilco_page(run, lambda: markup.video(motion, footage))
    return run_page(run, motion, footage, controller)


def video(
    policy: PolicySource,
    *,
    out: PathLike | None = None,
    task: TaskSource | None = None,
    episodes: int = 3,
    seed: int = 0,
    stochastic: bool = False,
    parameters: Mapping[str, float] | None = None,
    threads: int | None = None,
    seconds: float = 20.0,
) -> Path:
    """Film a policy for at most `seconds`, and return the file's path. Otherwise as `eval`.

    `out` ends in .mp4 or .gif. By default it is an .mp4 beside the policy.
    """
    path = Path(out) if out else _beside(policy)
    require_suffix(path, ".mp4", ".gif")
    seconds = checked("seconds", seconds, float, 0, 600, strict=True)
    view = View(path, _digest(load(policy)), chosen=bool(out))
    with set_up(policy, task, episodes, seed, stochastic, parameters, threads, True) as show:
        shot = film.shoot(show.task, show.policy, show.seeds, seconds, show.rng)
    cores = threads or available_cores()
    view.write(film.develop([shot], path.suffix.lower(), (640, 480), cores))
    return view.path


def view(
    policy: PolicySource,
    *,
    task: TaskSource | None = None,
    episodes: int = 1000,
    seed: int = 0,
    stochastic: bool = False,
    parameters: Mapping[str, float] | None = None,
    threads: int | None = None,
    speed: float = 1.0,
) -> dict[str, Any]:
    """Play a policy in MuJoCo's viewer, at `speed` times real time, until its window is closed.

    On macOS this must run under `mjpython`. Otherwise as `eval`.
    """
    from etude.reports.window import watch

    speed = checked("speed", speed, float, 0, 1000, strict=True)
    seeds = episode_seeds(seed, "play", checked("episodes", episodes, int, 1, 1_000_000))
    with set_up(policy, task, 1, seed, stochastic, parameters, threads) as show:
        return {"watched": watch(show.task, show.policy, seeds, show.rng, speed)}


def _digest(policy: Policy) -> str:
    """Return text that differs between policies with different weights."""
    arrays = (x.arrays[name] for x in policy.stages for name in sorted(x.arrays))
    return hashlib.sha256(b"".join(np.asarray(x).tobytes() for x in arrays)).hexdigest()


def _beside(policy: PolicySource) -> Path:
    if isinstance(policy, Policy):
        return Path("video.mp4")
    return Path(policy, "video.mp4") if Path(policy).is_dir() else Path(policy).with_suffix(".mp4")
