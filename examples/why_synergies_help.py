"""Landscapes and gradient accuracy on the muscle arm, with muscle and with synergy actions.

Shuffled synergies have the same number and sizes, but on the wrong muscles. They tell what fewer
actions do from what the right actions do.
"""

from dataclasses import replace

import numpy as np
from reporting import compare, workspace

import etude


def main(seeds=3, steps=300_000, count=6, grid=11, episodes=24, samples=300_000):
    with workspace("why-synergies") as quiet:
        expert = etude.train("arm-reach", steps=2 * steps, seed=100, out="expert", **quiet)
        synergies = etude.synergies(expert, method="pca", count=count)
        order = np.random.default_rng(0).permutation(synergies.names)
        ways = {
            "14 muscles": None,
            f"{count} synergies": synergies,
            f"{count} shuffled synergies": replace(synergies, names=tuple(order)),
        }

        def measure(way, seed):
            run = etude.train("arm-reach", actions=ways[way], steps=steps, seed=seed, **quiet)
            returns = run.metrics["eval_return"][~np.isnan(run.metrics["eval_return"])]
            found = {"score": run.result["score"], "first return": returns[0]}
            for name, step in (("novice", 0), ("halfway", steps // 2)):
                (row,) = etude.analyze("gradients", run, at=[step], samples=samples, **quiet)[
                    "snapshots"
                ]
                found[f"cosine, {name}"] = row["policy"]["cosine"] or np.nan
            (row,) = etude.analyze("landscape", run, grid=grid, episodes=episodes, **quiet)[
                "snapshots"
            ]
            surface = row["surfaces"]["return"]
            return found | {
                "range": surface["range"],
                "ruggedness": surface["ruggedness"] or np.nan,
            }

        return compare(f"PPO on arm-reach, {steps:,} steps", measure, ways, seeds)


if __name__ == "__main__":
    main()
