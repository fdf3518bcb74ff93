"""What every learner promises."""

import json
from functools import partial

import numpy as np
import probes
import pytest
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from probes import contents, train, values

import etude
from etude.bodies.pendulum import Pendulum
from etude.core.errors import TrainingError

PLAIN = {
    "ppo": {"algo": "ppo"},
    "lstm": {"algo": "ppo", "net": "lstm", "memory": 8, "sequence": 4},
    "sac": {"algo": "sac", "warmup": 128, "updates": 0.25, "buffer": 700},
}
EVERY = PLAIN | {f"{x} lattice": PLAIN[x] | {"exploration": "lattice"} for x in ("lstm", "sac")}
EVERY["lean sac"] = PLAIN["sac"] | {"critics": 1, "persistence": 0.6, "averaging": 200}
plain = pytest.mark.parametrize("learner", PLAIN.values(), ids=PLAIN)
every = pytest.mark.parametrize("learner", EVERY.values(), ids=EVERY)
EAGER = {"learning_rate": 1e-2, "gamma": 0.8, "steps": 6000, "final_rate": 0}


def critic_only(learner):
    """Settings under which a critic learns the plain return quickly."""
    return learner | EAGER | ({"temperature": 1e-9, "tau": 0.1} if learner["algo"] == "sac" else {})


@plain
def test_a_seed_decides_the_run(learner):
    first, again, other = (train("Reacher-v5", steps=512, seed=s, **learner) for s in (1, 1, 2))
    np.testing.assert_equal(contents(first), contents(again))
    assert first.policy_file.read_bytes() != other.policy_file.read_bytes()


@every
def test_a_resumed_run_is_bit_for_bit_an_unbroken_one(learner, monkeypatch):
    settings = {"steps": 1536, "checkpoint_seconds": 0, "practice": 0.5, "threads": 2} | learner
    whole = train("Hopper-v5", **settings)
    resumed = probes.broken_and_resumed("Hopper-v5", 1024, monkeypatch, **settings)
    assert resumed.result["resumed_from"] == 960
    np.testing.assert_equal(contents(resumed), contents(whole))


@plain
def test_the_saved_policy_acts_the_same_in_a_new_process_without_jax(learner):
    run = train("Pendulum-v1", steps=512, **learner)
    recording = etude.record(run, episodes=1)
    np.save("seen.npy", recording["observation"])
    printed = probes.python(
        f"""
import json, sys, etude, numpy
policy = etude.load({str(run.policy_file)!r})
memory, actions = policy.reset(), []
for observation in numpy.load("seen.npy"):
    action, memory = policy(observation, memory)
    actions.append(action.tolist())
assert not {{"jax", "mujoco", "gymnasium"}} & set(sys.modules)
print(json.dumps(actions))"""
    )
    np.testing.assert_allclose(json.loads(printed), recording["action"], atol=1e-6)


@plain
@pytest.mark.parametrize("mode", [None, *AutoresetMode])
def test_time_limits_bootstrap(learner, mode):
    vector = partial(SyncVectorEnv, [probes.Constant] * 4, autoreset_mode=mode)
    run = train(vector if mode else probes.Constant, **critic_only(learner))
    row = [0] * (2 if learner["algo"] == "sac" else 1)
    assert values(run, [row] * 3) == pytest.approx([1 / (1 - 0.8)] * 3, rel=0.05)
    assert set(run.metrics["return"]) == set(run.metrics["length"]) == {3}


@plain
@pytest.mark.parametrize("also_truncated", [False, True])
def test_termination_does_not_bootstrap(learner, also_truncated):
    run = train(partial(probes.Counting, True, also_truncated), **critic_only(learner))
    rows = np.arange(3.0)[:, None]
    if learner["algo"] == "sac":
        last = etude.load(run.snapshots[max(run.snapshots)])
        rows = np.hstack([rows, last(rows, last.reset())[0]])
    assert values(run, rows) == pytest.approx([2.44, 1.8, 1], abs=0.1)


@plain
def test_a_critic_may_see_what_the_policy_does_not(learner):
    settings = critic_only(learner) | {"hide": "observation.0", "steps": 2000}
    seeing, blind = (train(probes.Lottery, critic_sees=x, **settings) for x in ("all", "policy"))
    rows = [[x, 0, 0][: 3 if learner["algo"] == "sac" else 2] for x in (-0.5, 0.5)]
    assert [values(seeing, [row])[0] for row in rows] == pytest.approx([-0.5, 0.5], abs=0.1)
    assert values(blind, rows[:1]) == values(blind, rows[1:])
    actions, _ = seeing.policy(np.array(rows)[:, :2], seeing.policy.reset())
    assert actions[0] == actions[1]
    assert seeing.result["privileged_critic"] and not blind.result["privileged_critic"]


@every
def test_it_learns_nested_observations_and_lopsided_bounds(learner):
    run = train(probes.Nested, **learner | EAGER | {"steps": 10_000, "eval_episodes": 8})
    env = probes.Nested()
    for seed in range(4):
        action, _ = run.policy(env.reset(seed=seed)[0], run.policy.reset())
        assert env.step(action)[1] > -0.12


class Unstable(Pendulum):
    """Pays 1 for each step, but one step in five blows up and pays a fortune."""

    chance = 0.2

    def advance(self, action):
        self.blown = np.array([rng.random() < self.chance for rng in self.generators])
        self.angle[:] = self.speed[:] = np.where(self.blown, np.nan, 0)
        return self.blown

    def begin(self, copies):
        self.angle[copies] = self.speed[copies] = 0

    def reward(self, action):
        return 1 + 1e6 * self.blown


@plain
def test_diverged_steps_are_not_learned_from(learner, monkeypatch):
    monkeypatch.setattr(Unstable, "horizon", 2)
    run = train(Unstable, **critic_only(learner))
    row = [1, 0, 0, 0][: 4 if learner["algo"] == "sac" else 3]
    assert values(run, [row]) == pytest.approx([5], rel=0.05)
    assert np.mean(run.metrics["diverged"]) == pytest.approx(1 - 0.8**2, abs=0.05)


@plain
def test_a_hopeless_simulation_stops_the_run(learner, monkeypatch):
    monkeypatch.setattr(Unstable, "chance", 1.0)
    with pytest.raises(TrainingError, match="diverged in"):
        train(Unstable, steps=6000, **learner)


@plain
def test_a_non_finite_update_leaves_the_last_checkpoint(learner, monkeypatch):
    def rate(self, progress):
        return 1e-3 if progress < 0.5 else np.inf

    with (
        monkeypatch.context() as patch,
        pytest.raises(TrainingError, match=r"step 576.*non-finite"),
    ):
        patch.setattr("etude.methods.rl.settings.AgentSettings.rate", rate)
        train("Pendulum-v1", out="run", steps=1024, checkpoint_seconds=0, **learner)
    assert etude.resume("run", quiet=True, report=False).result["resumed_from"] == 512


@plain
def test_a_foreign_environment_resumes_with_fresh_episodes_and_says_so(learner, capsys):
    run = train("probes:Constant-v0", steps=256, **learner)
    etude.resume(run, steps=512, report=False)
    assert "episodes start afresh" in capsys.readouterr().err
    assert (run.result["steps"], run.result["resumes_exactly"]) == (512, False)
    assert set(run.metrics["length"]) == {3}


@plain
def test_the_critic_learns_the_shaped_reward_and_results_keep_the_tasks_own(learner):
    run = train(probes.Constant, shaping={"reward": 2, "alive": 1}, **critic_only(learner))
    row = [0] * (2 if learner["algo"] == "sac" else 1)
    assert values(run, [row]) == pytest.approx([3 / (1 - 0.8)], rel=0.05)
    assert set(run.metrics["return"]) == {run.result["return"]} == {3}
    assert set(run.metrics["shaped_return"]) == {9}
