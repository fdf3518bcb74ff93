"""`segment`."""

from collections.abc import Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from etude.api.folders import Folder
from etude.api.recordings import recording_in
from etude.core.columns import column_groups
from etude.core.files import PathLike
from etude.core.policy import Policy
from etude.core.settings import checked, named_groups
from etude.core.threads import thread_budget
from etude.methods.skills.segmenting import Cutting, cut, described
from etude.methods.skills.sources import listed, read_takes
from etude.methods.skills.takes import Take
from etude.reports import plates

if TYPE_CHECKING:
    from etude.bodies.catalogue import TaskSource

_EPISODES = 20


def segment(
    *sources: Any,
    columns: Sequence[str] | None = None,
    actions: Sequence[str] | None = None,
    abstractions: Mapping[str, Sequence[str]] | Sequence[str] | None = None,
    target: Literal["change", "action", "return"] | None = None,
    granularity: float = 1.0,
    task: "TaskSource | None" = None,
    out: PathLike | None = None,
    report: bool = True,
    figures: str | None = None,
    seed: int = 0,
) -> dict[str, Any]:
    """Cut recordings into skills, and merge them into a tree.

    Each of the result's `segments` has its `file`, its `start` and `end` among that file's data
    rows (from 0, without `end`), and a `skill` that its repetitions share.

    Args:
        *sources: Tables, recordings or their files, or arrays with a row for each moment.
        columns: The signals; * matches any text. By default, all that do not keep time or count.
        actions: A table's columns of actions; by default those called action, action_1 and so on.
        abstractions: Named groups of signals, of which each segment is given one.
        target: What a segment's model explains: the `change` of the signals, the `action`, or the
            `return`, as published. By default the action, if there is one, and else the change.
        granularity: Higher gives more segments.
        task: Make the skills into options for this task, and try them.
        out: A folder for segments.csv, segments.json, report.html and any policy.safetensors.
        report: Write that page.
        figures: Also save each of the page's figures, as pdf or svg, with its numbers as CSV.
        seed: For the particle filter, and for trying the options.
    """
    folder = Folder(Path(out), "segments", listed(sources)) if out is not None else None
    columns, actions, groups = (
        checked(name, x or (), tuple[str, ...], 0, 0)
        for name, x in (
            ("columns", columns),
            ("actions", actions),
            ("abstractions", named_groups(abstractions)),
        )
    )
    cutting = Cutting(target=target, granularity=granularity, seed=seed)
    drawn = plates.checked_kind(figures, out and report)
    policy, tried = None, dict[str, Any]()
    with thread_budget(1):
        takes, notes = read_takes(
            tuple(map(recording_in, listed(sources))), columns, actions, books=task is not None
        )
        if task is None:
            library = column_groups(groups, takes[0].names, takes[0].file)
            cuts = cut(takes, library, cutting)
        else:
            (takes, cuts, dropped), policy, tried = _as_options(takes, task, groups, cutting)
            notes += dropped
    notes += [f"Left out, as they never change: {', '.join(cuts.constant)}."] * bool(cuts.constant)
    found = described(takes, cuts) | {"granularity": cutting.granularity, "notes": notes} | tried
    if not folder:
        return found | {"files": {}}
    with plates.saved_beside(folder.page, drawn):
        return found | {"files": _write(folder, found, takes, policy, report)}


def _as_options(
    takes: list[Take], source: "TaskSource", groups: tuple[str, ...], cutting: Cutting
) -> tuple[Any, Policy, dict[str, Any]]:
    from etude.api.learners import planned
    from etude.bodies.catalogue import make_player
    from etude.core.judge import GoalJudge
    from etude.methods.skills.demonstrations import shown_for
    from etude.methods.skills.learner import Chaining

    settings = planned(
        source, {"algo": "chain", "abstractions": groups, "seed": cutting.seed}
    ).settings
    with make_player(source, 1, {}) as task:
        learner = Chaining(task, settings, shown := shown_for(takes, task, settings, cutting))
        policy = learner.policy(state := learner.step(learner.init(), 0)[0])
        is_goal = partial(learner.is_goal, state)
        tried = GoalJudge(task, cutting.seed, 0, _EPISODES, is_goal=is_goal).test(policy)
    count = len(policy.stages[0].arrays["target"]) - 1
    return shown, policy, {"options": {"count": count} | tried}


def _write(
    folder: Folder, found: dict[str, Any], takes: list[Take], policy: Policy | None, report: bool
) -> dict[str, str]:
    from etude.core.tables import write_table

    segments = found["segments"]
    table = [(name, [x[name] for x in segments]) for name in segments[0]]
    files: dict[str, Any] = {"segments.csv": lambda path: write_table(path, table)}
    files |= {"policy.safetensors": policy.save} if policy else {}
    if report:
        from etude.reports.segment_page import segment_page

        files["report.html"] = segment_page(found, takes)
    return folder.write(found, files)
