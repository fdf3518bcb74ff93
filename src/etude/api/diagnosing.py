"""`analyze`."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from etude.analysis import landscape
from etude.api.analysis_files import save_analysis
from etude.api.configuration import stored_plan
from etude.api.materials import with_controller
from etude.api.sitting import Sitting
from etude.bodies.catalogue import TaskSource, is_batched, make_task, task_name
from etude.bodies.engine import caught_warnings
from etude.core.curriculum import Curriculum
from etude.core.destinations import View
from etude.core.errors import UsageError
from etude.core.files import VERSIONS, PathLike
from etude.core.policy import Policy, load_critic
from etude.core.run import Run
from etude.core.seeds import generator
from etude.core.settings import RunSettings, Settings, setting
from etude.core.task import Task
from etude.core.threads import thread_budget
from etude.methods.rl.settings import ALGORITHMS, PPOSettings
from etude.numerics.statistics import rising
from etude.reports import plates

if TYPE_CHECKING:
    from etude.analysis.frozen import Frozen

_OWN_OPTIONS = {
    "landscape": ("grid", "radius", "episodes", "normalise"),
    "gradients": ("batch", "reference"),
}
_GRADIENT_BLOCK, _USUAL_CHECKPOINTS = 16_384, 5
_CROWD_BYTES = 2**29
"""Of the policies that step together in a landscape."""


@dataclass(frozen=True, kw_only=True)
class Request(Settings):
    """All that decides an analysis of a run. `analyze` describes each."""

    kind: Literal["landscape", "gradients"] = setting("landscape", "")
    at: tuple[int, ...] = setting((), "", 0)
    at_return: tuple[float, ...] = setting((), "")
    seed: int = setting(0, "", 0, 2**63 - 1)
    grid: int = setting(31, "", 3, 201)
    radius: float = setting(1.0, "", 0, 100, strict=True)
    episodes: int | None = setting(None, "", 2, 100_000)
    normalise: Literal["unit", "input"] = setting("unit", "")
    samples: int | None = setting(None, "", 1000, 10**9)
    batch: int | None = setting(None, "", 1, 2**16)
    reference: bool = setting(False, "")

    @classmethod
    def of(cls, kind: str, **given: Any) -> "Request":
        given = {
            name: x
            for name, x in given.items()
            if x is not None and (name, x) != ("reference", False)
        }
        request = cls(kind=kind, **given)  # type: ignore[arg-type]
        for other, names in _OWN_OPTIONS.items():
            for name in given.keys() & names if other != request.kind else ():
                raise UsageError(f"{name} belongs to the {other} analysis. Remove it.")
        if request.episodes and request.samples:
            raise UsageError("Either sets a landscape's size. Give episodes or samples, not both.")
        if not request.grid % 2:
            raise UsageError("grid must be odd, so that the policy itself is its centre.")
        return request


def analyze(
    kind: str,
    run: PathLike,
    *,
    at: Sequence[int] | None = None,
    at_return: Sequence[float] | None = None,
    grid: int | None = None,
    radius: float | None = None,
    episodes: int | None = None,
    normalise: str | None = None,
    samples: int | None = None,
    batch: int | None = None,
    reference: bool = False,
    out: PathLike | None = None,
    report: bool = True,
    figures: str | None = None,
    task: TaskSource | None = None,
    seed: int = 0,
    threads: int | None = None,
    quiet: bool = False,
) -> dict[str, Any]:
    """Look into why a run learned as it did.

    Args:
        kind: landscape, for return and loss over a random plane through the weights; or
            gradients, for how well training's gradients point along the true one.
        run: The run's folder.
        at: The snapshots nearest to these steps. By default a landscape is of the kept policy, and
            gradients are of five snapshots across the run.
        at_return: Or the first snapshots to reach these returns, to compare runs at equal skill.
        grid: Points along each side of a landscape; 31 by default.
        radius: How far it reaches, in lengths of the weights; 1 by default.
        episodes: At each point. By default, until the standard error is 2% of the range.
        normalise: Give directions the length of each unit's weights, or of each input's.
        samples: About the most steps for each snapshot: 8M for a landscape, 1M for gradients, and
            10M for their reference, by default.
        batch: The minibatch whose gradient is judged; by default the run's own.
        reference: Take a large sample's gradient for the true one, as published.
        out: The folder for KIND.json and KIND.html; by default the run's analysis/. If it
            holds another analysis, the new one is KIND-2.json, and so on.
        report: Write that page.
        figures: Also save each of the page's figures, as pdf or svg, with its numbers as CSV.
        task: The run's task again, if a file cannot rebuild it.
        seed: Chooses directions, episodes and noise.
        threads: Cores to use.
        quiet: Show no progress.
    """
    request = Request.of(
        kind,
        **{"at": at, "at_return": at_return, "seed": seed, "grid": grid, "radius": radius},
        **{"episodes": episodes, "normalise": normalise, "samples": samples, "batch": batch},
        reference=reference,
    )
    run, say = Run(run), speaker(quiet)
    file, drawn = run.analysis_file(request.kind), plates.checked_kind(figures, report)
    file = file if out is None else Path(out, file.name)
    found = diagnose(run, request, task, threads, say)
    file = save_analysis(file, found)
    answer = found | {"file": str(file), "report": None}
    if report:
        from etude.reports.analysis_page import analysis_page

        page = View(file.with_suffix(".html"), str(file.resolve()), chosen=False)
        with plates.saved_beside(page.path, drawn):
            page.write(analysis_page(found).encode())
        answer["report"] = str(page.path)
    return answer


def speaker(quiet: bool) -> Callable[[str], None]:
    """Return a function that shows a line of progress, even after the terminal has closed."""

    def say(text: str) -> None:
        with suppress(OSError):
            print(text, file=sys.stderr)

    return (lambda _: None) if quiet else say


def diagnose(
    run: Run,
    request: Request,
    task: TaskSource | None,
    threads: int | None,
    say: Callable[[str], None],
) -> dict[str, Any]:
    """What goes into the analysis's file."""
    with ExitStack() as stack:
        subject = _Subject(stack, run, request, task, threads)
        measure = _landscapes if request.kind == "landscape" else _gradients
        rows = list(measure(subject, say))
    name = subject.plan.task if task is None else task_name(task)
    about = {"task": name, "actions": run.config.get("actions"), "kind": request.kind}
    return {
        "format": VERSIONS["analysis"],
        **about,
        "run_steps": run.result["steps"] if run.finished else None,
        "request": request.to_dict(),
        "snapshots": rows,
    }


class _Subject:
    """A run, the snapshots to look at, and the means to play them."""

    def __init__(
        self,
        stack: ExitStack,
        run: Run,
        request: Request,
        task: TaskSource | None,
        threads: int | None,
    ) -> None:
        self.stack, self.run, self.request = stack, run, request
        self.plan = stored_plan(run.config)
        if self.plan.algo not in ALGORITHMS:
            raise UsageError(
                f"Only runs of ppo and sac can be analysed; this is {self.plan.algo}'s."
            )
        self.settings, self.source = self.plan.settings, Sitting.stored_source(run, self.plan, task)
        if request.kind == "gradients" and self.plan.algo != "ppo":
            raise UsageError(
                f"Gradient accuracy is of PPO's losses, and {run.path} used {self.plan.algo}."
            )
        log = run.metrics
        evaluated = ~np.isnan(log.get("eval_return", np.empty(0)))
        steps, earned = (log.get(x, np.empty(0))[evaluated] for x in ("steps", "eval_return"))
        self.returns = {int(k): float(x) for k, x in zip(steps, rising(earned), strict=True)}
        """Each snapshot's, on a curve fitted never to fall."""
        self.steps = self._chosen()
        self.threads = stack.enter_context(thread_budget(RunSettings(threads=threads).threads))
        stack.enter_context(caught_warnings())
        with make_task(self.source, 1) as one:
            Policy.load(run.snapshots[self.steps[0]]).require_fit(one)
            self.horizon = one.horizon
            self.materials = with_controller(run.materials, one, self.settings)[0]

    def _chosen(self) -> list[int]:
        request, taken = self.request, list(self.run.snapshots)
        if not taken:
            raise UsageError(f"{self.run.path} has no snapshots, so there is nothing to analyse.")
        wanted = list(request.at)
        for level in request.at_return:
            if not (reached := [k for k, x in self.returns.items() if x >= level]):
                best = f" Its best is {max(self.returns.values()):.4g}." if self.returns else ""
                raise UsageError(f"{self.run.path} never reached a return of {level:g}.{best}")
            wanted.append(reached[0])
        if not wanted and request.kind == "landscape":
            wanted = [self.run.result["best_at"] if self.run.finished else taken[-1]]
        elif not wanted:
            wanted = np.linspace(taken[:2][-1], taken[-1], _USUAL_CHECKPOINTS).tolist()
        return sorted({min(taken, key=lambda step: abs(step - x)) for x in wanted})

    def row(self, step: int) -> dict[str, Any]:
        return {"steps": step, "return": self.returns.get(step)}

    def crowd(self, copies: int, cut: int | None = None) -> Task:
        """Return the run's task with that many copies, open until the analysis ends."""
        task = self.stack.enter_context(make_task(self.source, copies, self.threads, None, cut=cut))
        if reason := getattr(task, "alone_because", ""):
            raise UsageError(f"An analysis runs many instances of {task.name} at once. {reason}")
        if task.copies != copies:
            raise UsageError(
                "An analysis needs a factory of single environments, not a vector one."
            )
        return task

    def frozen(self, samples: int) -> "Frozen":
        from etude.analysis.frozen import BLOCKS, Frozen, block_shape
        from etude.methods.compute import configure_jax

        assert isinstance(self.settings, PPOSettings)
        configure_jax()
        settings = replace(self.settings, seed=self.request.seed)
        copies, steps = block_shape(settings, self.horizon, samples)
        task = self.crowd(BLOCKS * copies, settings.cut_episodes)
        self.curriculum = Curriculum(settings, task)
        return Frozen(task, settings, self.materials, steps, self.threads)

    def load(self, frozen: "Frozen", step: int) -> None:
        """With the parameters and the shaped reward that training had at that step."""
        log, file = self.run.metrics, self.run.snapshots[step]
        stages = log["stage"][log["steps"] <= step] if "stage" in log else ()
        self.curriculum.enter(int(max(stages, default=1)) - 1)
        progress = step / (self.settings.steps or max(self.run.snapshots) or 1)
        frozen.load(Policy.load(file), load_critic(file), progress)


def _gradients(subject: _Subject, say: Callable[[str], None]) -> Iterator[dict[str, Any]]:
    from etude.analysis.gradients import FEWEST_BLOCKS, Gradients

    request = subject.request
    settings = subject.settings
    batch = request.batch or min(
        settings.minibatch, settings.envs * settings.rollout_length(settings.envs)
    )
    samples = request.samples or (10_000_000 if request.reference else 1_000_000)
    frozen = subject.frozen(max(min(_GRADIENT_BLOCK, samples // (2 * FEWEST_BLOCKS)), 2 * batch))
    gradients = Gradients(frozen, batch, generator(request.seed, "minibatches"))
    for step in subject.steps:
        subject.load(frozen, step)
        found = (gradients.from_reference if request.reference else gradients.from_rollouts)(
            samples
        )
        say(f"step {step:,}: {found['samples']:,} samples")
        yield subject.row(step) | {"batch": batch} | found


def _landscapes(subject: _Subject, say: Callable[[str], None]) -> Iterator[dict[str, Any]]:
    request, surrogate = subject.request, None
    points = landscape.plane(request.grid, request.radius)
    most = 4096 if is_batched(subject.source) else 2 * subject.settings.envs
    most = min(most, max(1, _CROWD_BYTES // subject.run.policy_file.stat().st_size))
    budget = request.samples or landscape.MOST_STEPS
    size, at_once = landscape.crowd_shape(len(points), most, subject.horizon, budget)
    at_once = min(at_once, request.episodes or at_once)
    task = subject.crowd(size * at_once)
    task.set_parameters(subject.settings.parameters)
    if subject.plan.algo == "ppo":
        from etude.analysis.surrogate import BLOCK_SAMPLES, Surrogate

        surrogate = Surrogate(subject.frozen(BLOCK_SAMPLES))
    for step in subject.steps:
        file, rng = subject.run.snapshots[step], generator(request.seed, "directions")
        policy = Policy.load(file)
        along = {"policy": landscape.directions(policy.stages, request.normalise, rng)}
        options = (at_once, request.episodes, budget, request.seed, say)
        earned, spent = landscape.returns(task, policy, along["policy"], points, *options)
        draws = {"return": earned}
        if surrogate:
            subject.load(surrogate.frozen, step)
            along["value"] = landscape.directions(load_critic(file), request.normalise, rng)
            draws |= surrogate.losses(along, points)
        surfaces = {name: landscape.surface(x) for name, x in draws.items()}
        yield subject.row(step) | {"samples": spent, "surfaces": surfaces}
