"""Scripted demonstrations: a pilot steers a pinball down the shortest clear way, with slips."""

import numpy as np
from scipy import ndimage, sparse

import etude
from etude.bodies.catalogue import make_task

CELLS, SPEED, SLIPS, AHEAD = 200, 0.75, 0.03, 14


def next_cells(layout):
    """For each cell of a grid, the next on the way to the hole that keeps clear of obstacles."""
    clear = np.ones((CELLS, CELLS), bool)
    for x, y, dx, dy, _ in layout.edges:
        points = np.linspace((x, y), (x + dx, y + dy), 2 * CELLS) * CELLS
        clear[tuple(points.astype(int).clip(0, CELLS - 1).T)] = False
    room = ndimage.distance_transform_edt(clear).ravel() / CELLS / layout.radius
    toll = 1 + 20 * np.exp(-2 * (room - 1)) + 1e6 * (room < 0.8)
    steps = (1, CELLS - 1, CELLS, CELLS + 1)
    lengths = [(1, 2**0.5)[i % 2] * (toll[k:] + toll[:-k]) for i, k in enumerate(steps)]
    x, y = (int(x * CELLS) for x in layout.target[:2])
    graph = sparse.diags(lengths, steps)
    onward = sparse.csgraph.dijkstra(graph, False, x * CELLS + y, True)[1]
    return np.where(onward < 0, np.arange(len(onward)), onward)


def demonstrations(source, count, seed):
    rng, rows, lengths = np.random.default_rng(seed), [], []
    with make_task(source, 1) as task:
        onward = next_cells(task.layout)
        while len(lengths) < count:
            (state,), episode, over = task.reset([int(rng.integers(2**31))]), [], False
            while not over:
                cell = int(state[0] * CELLS) * CELLS + int(state[1] * CELLS)
                for _ in range(AHEAD):
                    cell = onward[cell]
                way = (np.array(divmod(cell, CELLS)) + 0.5) / CELLS - state[:2]
                error = SPEED * way / np.linalg.norm(way) - state[2:]
                action = np.argmax([*error, *-error, 0.2])
                action = rng.integers(5) if rng.random() < SLIPS else action
                step = task.step(np.array([[action]], "f"))
                episode.append([*state, action, step.reward[0], step.terminated[0]])
                (state,), over = step.observation, step.ended[0]
            rows, lengths = rows + episode, [*lengths, len(episode)]
        names = {"observation": task.observations.names, "action": task.actions.names}
    names |= {"reward": ("reward",), "terminated": ("terminated",)}
    signals = dict(zip(names, np.split(np.array(rows), [4, 5, 6], 1), strict=True))
    return etude.Recording(signals, names, tuple(lengths))
