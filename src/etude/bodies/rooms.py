"""Two rooms of buttons, handles, switches and doors, reconstructed from Konidaris et al. (2011).

A hall of 6 by 6 m has a closet behind a door in its north wall, and another in its south wall.
"""

from pathlib import Path
from typing import NamedTuple

import numpy as np

GOAL = "done"
DOORS = {"north": 1, "south": -1}
HALL, CLOSET = 3.0, 5.0
"""From the middle to the hall's walls, and to the back of a closet, in metres."""
WALLS = [
    *((x * HALL, 0, 0.05, HALL) for x in (-1, 1)),
    *((x * 1.9, y * HALL, 1.1, 0.05) for x in (-1, 1) for y in (-1, 1)),
    *((x * 0.8, y * 4.0, 0.05, 1.0) for x in (-1, 1) for y in (-1, 1)),
    *((0, y * CLOSET, 0.8, 0.05) for y in (-1, 1)),
]
"""Each one's middle and half sizes."""
WORKED = {"button": 0.02, "handle": 0.45, "switch": 0.05}
"""How far each kind must be moved, in metres or radians."""
_PARTS = {
    "button": '<body><joint name="{}" type="slide" axis="-1 0 0" range="0 .05" stiffness="100"/>'
    '<geom type="cylinder" fromto="0 0 0 .06 0 0" size=".05"/></body>',
    "handle": '<body pos="0 -.12 -.08"><joint name="{}" axis="-1 0 0" range="0 1.4" stiffness="1" '
    'damping=".1"/><geom type="capsule" fromto=".06 0 0 .06 .24 0" size=".015"/></body>',
    "switch": '<body pos="0 .09 0"><joint name="{}" type="slide" axis="0 1 0" range="0 .15" '
    'stiffness="50"/><geom type="box" pos=".05 0 0" size=".05 .02 .04"/></body>',
}
_MODEL = Path(__file__).parent / "assets" / "room.xml"
MOTORS = ("x", "y", "yaw", "forward", "left", "up")


class Thing(NamedTuple):
    name: str
    """Its kind, and perhaps a number."""
    gives: str | None
    """What becomes true when it is worked: the door of that name opens, or a lamp lights."""
    needs: str | None = None
    """Until this is true, working it does nothing."""
    behind: str | None = None
    """The door of its closet, if it is not in the hall."""
    place: tuple[float, float, float] = (0, 0, 0)
    facing: float = 0.0
    """The heading of its own x axis, which points out of the wall."""

    @property
    def kind(self) -> str:
        return self.name.split()[0]


FIRST = (
    Thing("button", "lamp"),
    Thing("handle", "north", needs="lamp"),
    Thing("switch", GOAL, behind="north"),
)
SECOND = (
    Thing("switch", "north"),
    Thing("button 1", None),
    Thing("button 2", "lamp", behind="north"),
    Thing("handle", "south", needs="lamp"),
    Thing("button 3", GOAL, behind="south"),
)


def mounted(things: tuple[Thing, ...], rng: np.random.Generator) -> list[Thing]:
    """At heights, and on places along the hall's east and west walls, that are drawn."""
    spots = rng.permutation([(side, y) for side in (-1, 1) for y in (-1.5, 0, 1.5)]).tolist()
    found = []
    for thing, (side, y) in zip(things, spots, strict=False):
        x, y, facing = side * (HALL - 0.06), y + rng.uniform(-0.2, 0.2), np.pi * (side > 0)
        if thing.behind:
            x, y, facing = (
                0,
                DOORS[thing.behind] * (CLOSET - 0.06),
                -DOORS[thing.behind] * np.pi / 2,
            )
        found.append(thing._replace(place=(x, y, rng.uniform(0.85, 1.15)), facing=facing))
    return found


def model_text(things: list[Thing]) -> str:
    """The motors take velocities. After them come the doors', which take how far to slide."""
    fixed = [f'<geom type="box" pos="{x} {y} 1" size="{a} {b} 1"/>' for x, y, a, b in WALLS]
    fixed += [
        f'<body pos="0 {y * (HALL - 0.11)} 1"><joint name="{name}" type="slide" axis="1 0 0" '
        'damping="200"/><geom type="box" size=".8 .04 1" mass="5"/></body>'
        for name, y in DOORS.items()
    ]
    fixed += [
        '<body name="{}" pos="{} {} {}" euler="0 0 {}">'.format(x.name, *x.place, x.facing)
        + f"{_PARTS[x.kind].format(x.name)}</body>"
        for x in things
    ]
    motors = [f'<velocity joint="{name}" kv="400"/>' for name in MOTORS]
    motors += [f'<position joint="{name}" kp="600"/>' for name in DOORS]
    return _MODEL.read_text().format(fixed="".join(fixed), motors="".join(motors))
