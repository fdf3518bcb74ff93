"""A PILCO policy, distilled into a network and refined by SAC; against each method alone."""

import functools

from reporting import compare, workspace

import etude

TASK = "cartpole-swingup"


def main(seeds=3, trials=4, steps=40_000, **pilco):
    with workspace("pilco-then-practice") as quiet:

        @functools.cache
        def teacher(seed):
            return etude.pilco(TASK, trials=trials, seed=seed, **quiet, **pilco)

        practice = {"algo": "sac", "steps": steps, **quiet}
        ways = {
            "PILCO": teacher,
            "SAC": lambda seed: etude.train(TASK, seed=seed, **practice),
            "PILCO, then SAC": lambda seed: etude.distill(teacher(seed), seed=seed, **practice),
        }

        def measure(way, seed):
            run = ways[way](seed)
            plain, noisy = (etude.eval(run, episodes=200, noise=x) for x in (0, 0.2))
            found = {"score": plain["score"], "return": plain["return"]}
            return found | {"noisy return": noisy["return"], "steps": run.result["steps"]}

        return compare(f"{TASK}, on 200 fresh episodes", measure, ways, seeds)


if __name__ == "__main__":
    main()
