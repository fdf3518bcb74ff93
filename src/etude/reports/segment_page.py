"""The page of a segmentation, and that of the robot which segments its own solutions."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from matplotlib.patches import Rectangle

from etude.bodies.rooms import DOORS, HALL, WALLS
from etude.methods.skills.acquisition import Story
from etude.methods.skills.takes import Take
from etude.reports import skill_figures
from etude.reports.drawing import colour, grid_of
from etude.reports.markup import figure, note, page, table, warning
from etude.reports.numbers import estimate

_MOST_TAKES, _MOST_SEGMENTS, _MOST_SKILLS = 16, 60, 200


def segment_page(found: Mapping[str, Any], takes: Sequence[Take]) -> str:
    """`found` is what `etude.segment` returns."""
    counts = f"{len(found['segments']):,} segments of {len(found['skills']):,} skills"
    tried = found.get("options")
    return page(
        f"{counts}, in {len(takes):,} episode{'s' * (len(takes) > 1)}",
        note(
            f"Cut where another model explains the {found['target']} better, at "
            f"granularity {found['granularity']:g}."
        ),
        *map(warning, found["notes"]),
        note(f"As options, without practice, they earn {estimate(tried, 'return')}.")
        if tried
        else "",
        *sections(found, takes),
    )


def sections(found: Mapping[str, Any], takes: Sequence[Take]) -> list[str]:
    by_take = defaultdict(list)
    for x in found["segments"]:
        by_take[x["episode"]].append(x)
    panels = []
    for number, take in enumerate(takes[:_MOST_TAKES]):
        own = by_take[number][:_MOST_SEGMENTS]
        panels.append((take.file, take.values[: own[-1]["end"] - take.first], own))
    nodes = found["tree"]
    tree = skill_figures.tree(
        {i: x["next"] for i, x in enumerate(nodes)},
        lambda i: str(nodes[i]["skill"]),
        lambda i: skill_figures.hue(nodes[i]["skill"]),
        "end",
    )
    rows = (
        [x["skill"], x["segments"], f"{x['rows']:,}", x["abstraction"] or "all"]
        for x in found["skills"][:_MOST_SKILLS]
    )
    partial = sum(len(x) for _, _, x in panels) < len(found["segments"])
    return [
        "<h2>Segments</h2>",
        note("Colours and numbers are skills." + " Only the first are drawn." * partial),
        figure(skill_figures.segments(panels, takes[0].names), "segments over the signals"),
        "<h2>Skill tree</h2>",
        note(
            "Episodes are lined up at their ends, and branch where they first differ. Of a large "
            "tree, only a part near the end is drawn."
        ),
        figure(tree, "the skill tree"),
        table(["skill", "segments", "rows", "abstraction"], rows),
    ]


def rooms_page(story: Story, found: Mapping[str, Any]) -> str:
    """`found` describes the segments of the story's solutions."""
    attempts = {f"first room, episode {i}": x for i, x in enumerate(story.practice, 1)}
    attempts |= {f"second room, {name.replace('_', ' ')}": x for name, x in story.second.items()}
    rows = ([name, f"{x.seconds:.0f}", len(x.actions)] for name, x in attempts.items())
    shown = [(0, list(attempts)[len(story.practice) - 1]), *((1, x) for x in list(attempts)[-2:])]
    with grid_of(3, 3, 5.2, left=0.01, wspace=0.05) as panels:
        for panel, (room, name) in zip(panels, shown, strict=True):
            _draw_room(panel, story.things[room])
            panel.plot(*attempts[name].track.T, color=colour(0), alpha=0.7)
            panel.set_title(f"{name}: {attempts[name].seconds:.0f} s")
    hand = [
        i
        for i, x in enumerate(story.solutions[0].names)
        if x.startswith("hand") or x.endswith("distance")
    ]
    takes = [
        Take(x.file, 0, tuple(x.names[i] for i in hand), x.values[:, hand]) for x in story.solutions
    ]
    return page(
        "A robot acquires its own skills",
        note(f"From the first room it kept the hand's skills for: {', '.join(story.skills)}."),
        table(["attempt", "simulated seconds", "controllers and skills run"], rows),
        figure(panels[0].figure, "the rooms, and the robot's tracks"),
        *sections(found, takes),
    )


def _draw_room(panel: Any, things: Sequence[Any]) -> None:
    for x, y, a, b in WALLS:
        panel.add_patch(Rectangle((x - a, y - b), 2 * a, 2 * b, color="#8a8f98"))
    for side in DOORS.values():
        panel.plot([-0.8, 0.8], [side * HALL] * 2, ":", color="#8a8f98")
    for thing in things:
        panel.plot(*thing.place[:2], "s", color=colour(1))
        label = np.add(thing.place[:2], (0.6 * np.cos(thing.facing), 0.3))
        panel.text(*label, thing.name, ha="center", size=8)
    panel.set(xlim=(-3.3, 3.3), ylim=(-5.3, 5.6), aspect=1)
    panel.axis("off")
