"""Make the fishing task's test goals and its scripted teacher's casts.

MAP-Elites, which is no part of etude's learners, fills the tiles of a world without reeds with the
highest casts that it can find. Each tile of water that the pooled casts reach in the true world
gives one landing as a test goal, and the teacher gets the steadiest of five others.
"""

from pathlib import Path

import numpy as np

from etude.bodies import fishing
from etude.core.files import write_arrays

TILE, CASTS = 0.3, 40_000


def pooled(robot, rng):
    elites, casts, landings = {}, [], []
    for batch in range(CASTS // 250):
        drawn = rng.uniform(-1, 1, (250, 24))
        if batch >= 8:
            a, b = rng.choice([x for _, x in elites.values()], (2, 250))
            drawn = (a + rng.normal(0, 0.3, (250, 1)) * (b - a) + 0.3 * drawn).clip(-1, 1)
        joints, speeds = robot.swing(robot.parameters.unscaled(drawn))
        dry = (joints[..., -1] > 0).all(1)
        let_go, drawn = (joints[dry, -1, -3:], speeds[dry, -1, -3:]), drawn[dry]
        time = fishing.splash_time(*let_go)
        for tile, aloft, cast in zip(
            fishing.flight(*let_go, time) // TILE, time, drawn, strict=True
        ):
            if aloft > elites.get(key := tuple(tile[:2]), (0,))[0]:
                elites[key] = aloft, cast
        casts.append(drawn)
        landings.append(fishing.flight(*let_go, fishing.flight_time(*let_go))[:, :2])
    return robot.parameters.unscaled(np.vstack(casts)), np.vstack(landings)


def main():
    robot, rng = fishing.Fishing(2), np.random.default_rng(0)
    casts, landings = pooled(robot, rng)
    radius = np.linalg.norm(landings, axis=1)
    afloat = np.flatnonzero((np.abs(radius - fishing.LAKE) > 1e-6) & (radius < fishing.BANK))
    tiles = np.unique(landings[afloat] // TILE, axis=0, return_inverse=True)[1]
    goals, shown = [], []
    for tile in np.flatnonzero(np.bincount(tiles) >= 5):
        goal, *others = rng.permutation(afloat[tiles == tile])[:6]
        repeats = robot.perform(np.repeat(casts[others], 4, 0), rng).reshape(len(others), 4, 2)
        goals.append(goal)
        shown.append(others[np.square(repeats - landings[others, None]).sum((1, 2)).argmin()])
    arrays = {"goals": landings[goals], "casts": casts[shown], "landings": landings[shown]}
    path = Path(fishing.__file__).with_name("assets") / "fishing.safetensors"
    write_arrays(path, "asset", {}, {name: x.astype("f") for name, x in arrays.items()})
    zones = {name: int(x.sum()) for name, x in robot.zones(landings[goals]).items()}
    print(len(goals), "goals:", zones)


if __name__ == "__main__":
    main()
