"""A peer on the fishing task. Run in the peers' environment; takes a job and prints JSON.

Given a teacher, each peer sees one demonstration every 150 casts, the one furthest from anything
that it has reached, and makes five casts like it.
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
from scipy.spatial import KDTree

sys.path.insert(0, str(Path(__file__).resolve().parent.parent / "src"))
from etude.bodies.fishing import Fishing

CASTS, BATCH = 5000, 10


class NearestNeighbour:
    """By explauto's rule: the movement that came nearest a random goal, plus noise."""

    def __init__(self, job, rng, seen):
        self.sd, self.rng, self.seen = 2 * job["sigma"], rng, seen

    def ask(self):
        goals = self.rng.uniform(-6, 6, (BATCH, 2))
        casts, landings = map(np.array, self.seen)
        return self.rng.normal(casts[KDTree(landings).query(goals)[1]], self.sd)

    def tell(self, casts, landings, asked):
        """It reads the common list."""


class Ribs:
    def __init__(self, job, rng, seen):
        from ribs import archives, emitters, schedulers

        seed, sd, zero = job["seed"], 2 * job["sigma"], np.zeros(24)
        self.archive = archives.GridArchive(
            solution_dim=24, dims=[60, 60], ranges=[(-6, 6)] * 2, seed=seed
        )
        common = {"x0": zero, "batch_size": BATCH, "seed": seed}
        if job["emitter"] == "iso-line":
            emitter = emitters.IsoLineEmitter(self.archive, iso_sigma=sd, line_sigma=0.2, **common)
        else:
            emitter = emitters.EvolutionStrategyEmitter(
                self.archive, sigma0=sd, ranker="2imp", **common
            )
        self.scheduler = schedulers.Scheduler(self.archive, [emitter])
        self.ask = self.scheduler.ask

    def tell(self, casts, landings, asked):
        gentleness = -np.square(casts).mean(1)
        if asked:
            self.scheduler.tell(gentleness, landings)
        else:
            self.archive.add(casts, gentleness, landings)


def main(job):
    began, robot, rng, seen = time.time(), Fishing(), np.random.default_rng(job["seed"]), ([], [])
    peer = (Ribs if "emitter" in job else NearestNeighbour)(job, rng, seen)
    stock, shown = robot.demonstrations(), 0

    def cast(drawn, asked=False):
        landings = robot.perform(robot.parameters.within(drawn), rng)
        seen[0].extend(drawn.clip(-1, 1))
        seen[1].extend(landings)
        peer.tell(drawn, landings, asked)

    cast(rng.uniform(-1, 1, (100, 24)))
    while len(seen[0]) < CASTS:
        if job["teacher"] and shown < len(seen[0]) // 150:
            furthest, shown = KDTree(seen[1]).query(stock.outcomes)[0].argmax(), shown + 1
            spread = rng.uniform(-0.1, 0.1, (5, 24)) * (np.arange(5) > 0)[:, None]
            cast(robot.parameters.scaled(stock.parameters[furthest]) + spread)
        cast(peer.ask(), asked=True)
    casts, landings = (np.array(x[:CASTS]) for x in seen)
    goals = robot.test_goals()
    answers = casts[KDTree(landings).query(goals)[1]]
    misses = np.linalg.norm(robot.perform(robot.parameters.within(answers), None) - goals, axis=1)
    zones = {name: misses[inside].mean() for name, inside in robot.zones(goals).items()}
    print(json.dumps({"error": misses.mean(), **zones, "seconds": time.time() - began}))


if __name__ == "__main__":
    main(json.loads(sys.argv[1]))
