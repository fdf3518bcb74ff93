"""Pinball (Konidaris and Barto, 2009): nudge a ball among obstacles into a hole."""

from functools import cached_property
from pathlib import Path
from typing import Any, ClassVar

import numpy as np

from etude.bodies.batched import BatchedTask
from etude.bodies.layout import Layout
from etude.core.spaces import Actions, Observations
from etude.numerics.arrays import Array

LABEL = "layout "
"""Begins the name of a task that was read from a .cfg file."""
_SHIPPED = Path(__file__).parent / "assets"
_PIXELS = 320


class Pinball(BatchedTask):
    """Nudge a ball among obstacles into a hole, from either of two starts."""

    name, horizon, scored, binary_score = "pinball", 10_000, True, True
    observations = Observations.vector(["x", "y", "vx", "vy"])
    actions = Actions(("thrust",), (0.0,), (4.0,), (), discrete=True)
    bounds = np.array([[0.0, 0.0, -1.0, -1.0], [1.0, 1.0, 1.0, 1.0]])
    recommended: ClassVar = {"algo": "chain", "chain": {"steps": 300_000}}

    def __init__(self, copies: int, threads: int = 1) -> None:
        super().__init__(copies, threads)
        shipped = _SHIPPED / f"{self.name}.cfg"
        self.layout = (
            Layout.parse(str(self.definition), self.name)
            if self.definition
            else Layout.read(shipped)
        )
        self.balls = np.zeros((copies, 4))
        self.sunk = np.zeros(copies, bool)
        self.state["balls"] = self.balls

    @cached_property
    def board(self) -> Any:
        from etude.numerics.bouncing import board

        return board(self.layout.radius, self.layout.target, self.layout.edges)

    @property
    def varies(self) -> bool:
        return len(self.layout.starts) > 1

    def begin(self, copies: Array) -> None:
        for i in copies:
            self.balls[i] = *self.generators[i].choice(self.layout.starts), 0, 0

    def advance(self, action: Array) -> Array:
        from etude.numerics.bouncing import roll_all

        self.rewards, self.sunk = np.zeros(self.copies), np.zeros(self.copies, bool)
        roll_all(self.board, self.balls, action[:, 0].astype(np.int64), self.rewards, self.sunk)
        return np.zeros(self.copies, bool)

    def observe(self) -> list[Array]:
        return [self.balls]

    def reward(self, action: Array) -> Array:
        return self.rewards

    def terminated(self) -> Array:
        return self.sunk

    def score(self) -> Array:
        return 1.0 * self.sunk

    @cached_property
    def _empty_picture(self) -> Array:
        from PIL import Image, ImageDraw

        image = Image.new("RGB", (_PIXELS, _PIXELS), "white")
        for corners in self.layout.polygons:
            ImageDraw.Draw(image).polygon((corners * _PIXELS).ravel().tolist(), "#8a8f98")
        x, y, size = np.multiply(self.layout.target, _PIXELS)
        ImageDraw.Draw(image).circle((x, y), size, "#d55e00")
        return image

    def picture(self) -> Array:
        from PIL import ImageDraw

        image, place = self._empty_picture.copy(), self.balls[0, :2] * _PIXELS
        ImageDraw.Draw(image).circle(place.tolist(), self.layout.radius * _PIXELS, "#0072b2")
        return np.asarray(image)


class HardPinball(Pinball):
    """The same with a smaller ball, in a maze with dead ends."""

    name = "pinball-hard"


def pinball_on(name: str, text: str) -> type[Pinball]:
    """The task for a layout of the user's."""
    return type("Pinball", (Pinball,), {"name": name, "definition": text})
