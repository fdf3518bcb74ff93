"""The page of a run of skill chaining."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from etude.bodies.layout import Layout
from etude.core.policy import Policy
from etude.core.recording import Recording
from etude.core.run import Run
from etude.numerics import options
from etude.numerics.arrays import Array
from etude.reports import figures, skill_figures
from etude.reports.markup import figure, key, note, page, settings, table, warning
from etude.reports.page import failures, results

_GRID = 90


def chain_page(
    run: Run,
    played: Recording | None,
    layout: Layout | None,
    flat: Mapping[str, Array] | None,
    video: str,
) -> str:
    """`played` has episodes of the kept policy; `flat` is the log of a learner without options."""
    result = run.result if run.finished else {}
    logs = {"this run": run.metrics} | ({"the same without options": flat} if flat else {})
    curves = figure(figures.goal_curves(logs), "learning curves") if run.metrics else ""
    return page(
        f"{run.config['task']}: skill chaining",
        results([run]),
        *map(warning, result.get("notes", ())),
        note(_account(result)),
        _skills(run.policy, result, played, layout),
        "<h2>Learning curves</h2>",
        note("Dots: evaluations, without exploration. Faint lines: training episodes, with it."),
        key(logs) * bool(flat) + curves,
        f'<h2>An episode</h2><div style="max-width:420px">{video}</div>',
        failures(run),
        settings(run.config),
    )


def _account(result: Mapping[str, Any]) -> str:
    if not result:
        return "This run has not finished. The policy below is its best so far."
    return (
        f"The best snapshot, from step {result['best_at']:,}, acting without exploration. Of "
        f"{result['training_episodes']:,} training episodes, {result['successes']:,} reached "
        "the goal."
    )


def _skills(
    policy: Policy, result: Mapping[str, Any], played: Recording | None, layout: Layout | None
) -> str:
    stage, names = policy.stages[0], policy.observations.names
    tree = options.tree_of(stage.arrays, stage.settings, len(names))
    parents = {i: int(x) or None for i, x in enumerate(tree.target) if i}
    parts = ["<h2>Skills</h2>"]
    if played:
        columns = _columns(tree)
        states = _states(tree, played["observation"], columns)
        paths = zip(played.episodes("observation"), played.episodes("skill"), strict=True)
        episodes = [(x[:, columns], skill[:, 0].astype(int)) for x, skill in paths if len(x)]
        drawn = skill_figures.sets_and_paths(
            [names[i] for i in columns],
            states[:, columns],
            options.owners(tree, states),
            episodes,
            layout,
        )
        parts += [
            figure(drawn, "initiation sets and episodes"),
            note(
                "Each set is cut where the other observations are as in the nearest state visited. "
                "In grey, the top level acts."
            ),
        ]
    if parents:
        drawn = skill_figures.tree(parents, str, skill_figures.option_hue, "goal")
        parts += [
            figure(drawn, "the skill tree"),
            note("Each skill leads to the one on its right."),
        ]
    if skills := result.get("skills"):
        rows = (
            [
                x["skill"],
                x["kind"],
                (x["target"] or "the goal") if x["kind"] == "option" else "",
                f"{x['made_at']:,}",
                x["abstraction"] or "",
                "" if x["margin"] is None else f"{x['margin']:.1f}",
            ]
            for x in skills
        )
        header = [
            "skill",
            "kind",
            "aims at",
            "made at step",
            "abstraction",
            "its lead, in log odds",
        ]
        kept = slice(None if any(x["abstraction"] for x in skills) else 4)
        listed = table(header[kept], (x[kept] for x in rows))
        parts.append(f"<details><summary>All skills</summary>{listed}</details>")
    return "".join(parts)


def _columns(tree: options.Tree) -> list[int]:
    """The first two that options see."""
    seen = np.argsort(-(tree.orders[1:] > 0).sum(0), kind="stable").tolist()
    return (seen * 2)[:2]


def _states(tree: options.Tree, visited: Array, columns: list[int]) -> Array:
    """A grid over those columns, with the others filled in from the nearest state known."""
    from scipy.spatial import KDTree

    known = np.vstack([visited[:: 1 + len(visited) // 5000], tree.anchors])
    low, high = tree.box[0][:, columns]
    grid = np.stack(np.meshgrid(*np.linspace(low, high, _GRID).T), -1).reshape(-1, 2)
    states = known[KDTree(known[:, columns] / (high - low)).query(grid / (high - low))[1]]
    states[:, columns] = grid
    return states
