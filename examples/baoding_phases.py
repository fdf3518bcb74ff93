"""CST cuts the Baoding expert's turns into phases. Does each have synergies of its own?

It needs the `myo` extra. Synergies are fitted on half the episodes, and judged on the others.
"""

import numpy as np
from reporting import compare

import etude

WAYS = ("one set for all", "a set for each CST phase", "the same cuts, shifted")


def phases(recording):
    """A label for each row, from the hand's joints alone."""
    joints = [f"position.{name}" for name in recording.names["position"][:23]]
    labels = np.zeros(sum(recording.lengths), int)
    for segment in etude.segment(recording, columns=joints, target="change")["segments"]:
        labels[segment["start"] : segment["end"]] = segment["skill"]
    return labels


def main(seeds=3, episodes=20, count=4):
    cut = {}
    for seed in range(seeds):
        recording = etude.record(
            "baoding-p1-aligned", episodes=episodes, seed=seed, stochastic=True
        )
        cut[seed] = recording, phases(recording)

    def measure(way, seed):
        (recording, labels), rng = cut[seed], np.random.default_rng(seed)
        muscles, starts = recording["activation"], np.cumsum(recording.lengths)[:-1]
        if way == WAYS[2]:
            labels = np.concatenate(
                [np.roll(x, rng.integers(len(x))) for x in np.split(labels, starts)]
            )
        labels = labels * (way != WAYS[0])
        fitted = np.arange(len(labels)) < starts[len(starts) // 2]
        whole = etude.synergies(muscles[fitted], method="pca", count=count)
        restored, overlaps = whole.decode(whole.encode(muscles)), []
        for label in np.flatnonzero(np.bincount(labels[fitted]) >= 40):
            rows = labels == label
            own = etude.synergies(muscles[rows & fitted], method="pca", count=count, compare=whole)
            restored[rows] = own.decode(own.encode(muscles[rows]))
            overlaps.append(own.findings["comparison"]["overlap"])
        unexplained = np.square(muscles - restored)[~fitted].mean() / muscles[~fitted].var(0).mean()
        return {"held-out R2": 1 - unexplained, "sets": len(overlaps), "overlap": np.mean(overlaps)}

    return compare(f"{count} synergies of the 39 activations", measure, WAYS, seeds)


if __name__ == "__main__":
    main()
