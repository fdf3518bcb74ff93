"""A ball among polygons: the step of Pinball (Konidaris and Barto, 2009).

Bounces amplify rounding, so the arithmetic is done in the order written.
"""

import math
from typing import NamedTuple

import numpy as np

from etude.numerics.arrays import Array
from etude.numerics.compiled import exact

SUBSTEPS, IMPULSE, DRAG = 20, 0.2, 0.995
GOAL, THRUST, COAST = 10_000.0, -5.0, -1.0
CELLS = 64
_GLANCING = math.cos(math.pi / 1.99)
_TRAVEL = (SUBSTEPS + 1) / SUBSTEPS * 1.001
"""The furthest that a ball goes in a step, in radii for each unit of speed."""


class Board(NamedTuple):
    radius: float
    target: tuple[float, float, float]
    edges: Array
    """A row for each: its start, its span, and the number of its polygon."""
    first: Array
    """Cell c of a grid may touch the edges nearby[first[c] : first[c + 1]] within a step."""
    nearby: Array


def board(radius: float, target: tuple[float, float, float], edges: Array) -> Board:
    reach = radius * (1 + math.sqrt(2) * _TRAVEL) + math.sqrt(0.5) / CELLS
    first = np.zeros(CELLS * CELLS + 1, np.int64)
    _index(edges, reach, first, first[:0])
    _index(edges, reach, first, nearby := np.zeros(first[-1], np.int64))
    return Board(radius, target, edges, first, nearby)


@exact
def _offset(edges: Array, e: int, x: float, y: float) -> tuple[float, float]:
    """From a point to the nearest point of an edge."""
    ax, ay, ux, uy = edges[e, 0], edges[e, 1], edges[e, 2], edges[e, 3]
    along = min(max(((x - ax) * ux + (y - ay) * uy) / (ux * ux + uy * uy), 0.0), 1.0)
    return ax + along * ux - x, ay + along * uy - y


@exact
def _index(edges: Array, reach: float, first: Array, nearby: Array) -> None:
    """Count each cell's edges; and list them, if `nearby` has room."""
    count = 0
    for cell in range(CELLS * CELLS):
        for e in range(len(edges)):
            dx, dy = _offset(edges, e, (cell // CELLS + 0.5) / CELLS, (cell % CELLS + 0.5) / CELLS)
            if dx * dx + dy * dy <= reach * reach:
                if count < len(nearby):
                    nearby[count] = e
                count += 1
        first[cell + 1] = count


@exact
def roll(board: Board, ball: Array, action: int) -> tuple[float, bool]:
    """Move `ball`, (x, y, vx, vy), by one step. Gives the reward, and whether it is in the hole."""
    radius, (goal_x, goal_y, goal_radius), edges, first, nearby = board
    x, y = ball[0], ball[1]
    vx = min(max(ball[2] + IMPULSE * ((action == 0) - (action == 2)), -1.0), 1.0)
    vy = min(max(ball[3] + IMPULSE * ((action == 1) - (action == 3)), -1.0), 1.0)
    speed = math.sqrt(vx * vx + vy * vy)
    stride = speed * radius / SUBSTEPS
    cell = min(int(x * CELLS), CELLS - 1) * CELLS + min(int(y * CELLS), CELLS - 1)
    clearance = 0.0  # nothing can be hit until the ball has gone this far
    for substep in range(SUBSTEPS):
        x, y = x + vx * radius / SUBSTEPS, y + vy * radius / SUBSTEPS
        clearance -= stride
        if clearance <= 1e-9:
            hits, edge, one_polygon, nearest = 0, 0, True, 4.0
            for k in range(first[cell], first[cell + 1]):
                dx, dy = _offset(edges, nearby[k], x, y)
                square = dx * dx + dy * dy
                nearest = min(nearest, square)
                if square <= radius * radius and (
                    dx * vx + dy * vy >= _GLANCING * math.sqrt(square) * speed
                ):
                    one_polygon &= hits == 0 or edges[nearby[k], 4] == edges[edge, 4]
                    hits, edge = hits + 1, nearby[k]
            clearance = math.sqrt(nearest) - radius
            if hits == 1:
                ux, uy = edges[edge, 2], edges[edge, 3]
                twice = 2 * (vx * ux + vy * uy) / (ux * ux + uy * uy)
                vx, vy = twice * ux - vx, twice * uy - vy
            elif hits:
                vx, vy = -vx, -vy
            if hits and one_polygon and substep == SUBSTEPS - 1:
                x, y = x + vx * radius / SUBSTEPS, y + vy * radius / SUBSTEPS
        if (x - goal_x) ** 2 + (y - goal_y) ** 2 < goal_radius * goal_radius:
            ball[0], ball[1], ball[2], ball[3] = x, y, vx, vy
            return GOAL, True
    ball[0], ball[1], ball[2], ball[3] = _kept_in(x), _kept_in(y), vx * DRAG, vy * DRAG
    return COAST if action == 4 else THRUST, False


@exact
def _kept_in(place: float) -> float:
    return 0.95 if place > 1 else 0.05 if place < 0 else place


@exact
def roll_all(board: Board, balls: Array, actions: Array, rewards: Array, sunk: Array) -> None:
    for i in range(len(balls)):
        rewards[i], sunk[i] = roll(board, balls[i], actions[i])
