import numpy as np
import probes
import pytest

import etude
from etude import Recording, UsageError
from etude.bodies.catalogue import make_task
from etude.core.episodes import play
from etude.core.seeds import episode_seeds


class ShortOrLong(probes.Probe):
    def outcome(self, action):
        return 1.0, self.t == (1 if self.secret < 0 else 9), False


def test_each_seed_counts_once_however_short_its_episode():
    policy, env = probes.train(probes.Constant, steps=64).policy, ShortOrLong()
    expected = [(env.reset(seed=seed), 1 if env.secret < 0 else 9)[1] for seed in range(11)]
    for copies in (1, 4, 16):
        with make_task(ShortOrLong, copies) as task:
            assert play(task, policy, range(11)).returns.tolist() == expected


def test_seeds_of_neighbouring_runs_and_of_different_purposes_do_not_overlap():
    purposes = ("training from 0", "evaluation", "test", "play")
    seeds = [x for seed in range(3) for why in purposes for x in episode_seeds(seed, why, 100)]
    assert len(set(seeds)) == len(seeds)


def test_a_recording_is_named_and_aligned_in_time(policy):
    recording = etude.record(policy, episodes=3, stochastic=True, out="kept")
    assert recording.lengths == (50, 50, 50)
    assert recording.names["activation"] == recording.names["action"] == policy.actions.names
    assert {"hidden1", "force", "velocity", "reward"} <= recording.signals.keys()
    sample, action = recording["sample"], recording["action"]
    assert np.abs(sample).max() > 1
    np.testing.assert_allclose(action, sample.clip(-1, 1), atol=1e-6)
    np.testing.assert_allclose(recording["excitation"], ((action + 1) / 2) ** 2, atol=1e-6)
    np.testing.assert_allclose(recording["position"], recording["observation"][:, :4], atol=1e-6)
    np.testing.assert_allclose(
        recording["activation"], recording["observation"][:, 8:22], atol=1e-6
    )
    for now, then in zip(
        *map(recording.episodes, ("observation", "next_observation")), strict=True
    ):
        np.testing.assert_array_equal(now[1:], then[:-1])
    np.testing.assert_equal(vars(Recording.load("kept")), vars(recording) | {"file": "kept"})
    with pytest.raises(UsageError, match="Did you mean 'activation'"):
        recording["activations"]


def test_recording_and_evaluation_see_the_same_episodes(policy):
    returns = [x.sum() for x in etude.record(policy, episodes=4, seed=3).episodes("reward")]
    result = etude.eval(policy, episodes=4, seed=3)
    assert (result["return"], result["stochastic"]) == (pytest.approx(np.mean(returns)), False)
    assert etude.eval(policy, episodes=4, seed=4)["return"] != result["return"]


def test_a_recording_replaces_only_a_recording(policy):
    policy.save("precious")
    with pytest.raises(UsageError, match="not a recording"):
        etude.record(policy, out="precious")
    assert etude.load("precious").task == "arm-reach"


def test_action_noise_has_the_asked_size_and_stays_in_bounds(policy):
    with make_task("arm-reach", 20) as task:
        given, meant, step = [], [], task.step
        task.step = lambda action: given.append(action) or step(action)
        play(
            task, policy, range(20), noise=0.1, watch=lambda x, _: meant.append(x["action"].values)
        )
        assert np.std(np.subtract(given, meant)) == pytest.approx(0.1, rel=0.05)
        play(task, policy, range(20), noise=1.0)
        assert np.abs(given).max() == 1
