"""The Baoding tasks against MyoSuite's own, and what they add to it."""

import gymnasium
import myosuite  # noqa: F401  # registers its environments
import numpy as np
import probes
import pytest

import etude
from etude.api.configuration import new_plan
from etude.bodies.catalogue import make_task, recommended
from etude.core.curriculum import Curriculum
from etude.core.stages import memory_size, run_stages
from etude.numerics.orbit import way_round

UPSTREAM = {
    "baoding-p1": "myoChallengeBaodingP1-v1",
    "baoding-p1-aligned": "myoChallengeBaodingP1-v1",
    "baoding-p2": "myoChallengeBaodingP2-v1",
}


def upstream(name):
    env = gymnasium.make(UPSTREAM[name])
    if name.endswith("aligned"):
        env.unwrapped.ball_1_starting_angle = 3 * np.pi / 4
        env.unwrapped.ball_2_starting_angle = -np.pi / 4
    return env


def assert_same_episodes(name, act, steps, seeds):
    """Step both with the same actions, and return the scores of the episodes that ended."""
    envs, scores, solved = [upstream(name) for _ in seeds], [], np.zeros(len(seeds))
    with make_task(name, len(seeds), threads=2) as task:
        assert (task.horizon, task.dt) == (envs[0].spec.max_episode_steps, envs[0].unwrapped.dt)
        expected = [env.reset(seed=seed)[0] for env, seed in zip(envs, seeds, strict=True)]
        seen = task.reset(seeds)[:, :86]
        np.testing.assert_allclose(seen, expected, atol=1e-6)
        for _ in range(steps):
            action = act(seen)
            step = task.step(action)
            seen = step.observation[:, :86]
            for i, env in enumerate(envs):
                observation, reward, terminated, truncated, info = env.step(action[i])
                np.testing.assert_allclose(step.reached[i, :86], observation, atol=1e-5)
                assert step.reward[i] == pytest.approx(reward, abs=1e-5)
                assert (step.terminated[i], step.ended[i]) == (terminated, terminated or truncated)
                solved[i] += info["solved"]
                if step.ended[i]:
                    assert step.score[i] == solved[i] / 200
                    scores.append(step.score[i])
                    solved[i] = 0
                    np.testing.assert_allclose(seen[i], env.reset()[0], atol=1e-6)
    return scores


@pytest.mark.parametrize("name", UPSTREAM)
def test_same_episodes_from_the_same_seeds(name):
    rng = np.random.default_rng(0)
    scores = assert_same_episodes(
        name, lambda _: rng.normal(-0.2, 0.6, (3, 39)).astype("f"), 120, [3, 4, 5]
    )
    assert len(scores) >= 6


@pytest.mark.parametrize(("name", "least"), [("baoding-p1", 0.82), ("baoding-p1-aligned", 0.95)])
def test_a_shipped_expert_turns_the_balls_in_myosuite(name, least):
    policy = etude.load(name)
    memory = policy.reset(1)

    def act(observation):
        nonlocal memory
        action, memory = policy(observation, memory)
        return action

    assert assert_same_episodes(name, act, 200, [0])[0] >= least
    assert etude.eval(name, noise=0.03, episodes=8)["score"] > least - 0.1


@pytest.mark.parametrize("name", ["baoding-p2", "baoding-p2-lstm"])
def test_a_phase_two_expert_passes_the_challenges_winner_in_myosuite(name):
    policy, env, solved = etude.load(name), upstream("baoding-p2"), 0
    for seed in range(12):
        (observation, _), memory, over = env.reset(seed=seed), policy.reset(), False
        while not over:
            action, memory = policy(observation, memory)
            observation, _, dropped, cut, info = env.step(action)
            solved, over = solved + info["solved"], dropped or cut
    assert solved / 200 / 12 > 0.55


def features(task, rows):
    stages = [task.features.stage]
    memory, found = np.zeros(memory_size(stages), "f"), []
    for row in rows:
        outputs, memory = run_stages(np, stages, row[:86], memory)
        found.append(outputs["features"])
    return dict(zip(task.features.names, np.transpose(found), strict=True))


def test_features_recover_the_palms_frame_from_the_observations():
    env, rng = upstream("baoding-p2"), np.random.default_rng(0)
    rows, truth, hand = [env.reset(seed=1)[0]], [], env.unwrapped
    site = hand.model.site("target1_site")
    palm = hand.data.body(site.bodyid[0])
    for _ in range(12):
        rows.append(env.step(rng.uniform(-1, 1, 39).astype("f"))[0])
        balls = [
            (hand.data.body(x).xpos - palm.xpos) @ palm.xmat.reshape(3, 3)
            for x in ("ball1", "ball2")
        ]
        aim = site.pos[:2] - hand.center_pos
        truth.append([*(np.mean(balls, 0) - [*hand.center_pos, site.pos[2]]), *aim])
    with make_task("baoding-p2", 1) as task:
        found = features(task, rows)
    truth = np.array(truth)
    for k, axis in enumerate("xyz"):
        np.testing.assert_allclose(found[f"centre.{axis}"][1:], truth[:, k], atol=1e-6)
    np.testing.assert_allclose(found["target.radius"][1:], np.hypot(*truth[:, 3:].T), atol=1e-6)
    turning = np.diff(np.unwrap(np.arctan2(truth[:, 4], truth[:, 3])))
    assert np.abs(turning).min() > 0.01
    np.testing.assert_allclose(found["target.turning"][2:], turning, atol=1e-4)
    np.testing.assert_allclose(
        found["change.flexion"], np.diff(np.array(rows)[:, 2], prepend=0), atol=1e-7
    )


def test_features_do_not_change_when_the_balls_swap_names():
    with make_task("baoding-p2", 1) as task:
        task.reset([1])
        rows = np.array([task.step(np.zeros((1, 39))).reached[0] for _ in range(5)])
        other = {"1": "2", "2": "1"}
        names = task.observations.names
        swapped = [
            "".join(other.get(c, c) for c in x) if x.startswith(("ball", "target", "error")) else x
            for x in names
        ]
        first, second = (
            features(task, rows),
            features(task, rows[:, [names.index(x) for x in swapped]]),
        )
    for name, values in first.items():
        np.testing.assert_allclose(second[name], values, atol=1e-6, err_msg=name)


def test_placed_balls_lie_on_their_targets_at_any_phase():
    with make_task("baoding-p1", 40) as task:
        task.set_parameters({"placed": 1, "direction": 0})
        errors = task.reset(range(40))[:, 41:47].reshape(-1, 3)
        assert np.abs(errors[:, :2]).max() < 1e-6
        assert np.histogram(task.phase, 4, (-np.pi, np.pi))[0].min() > 3


def test_straying_ends_an_episode_but_a_distant_start_does_not():
    lengths = []
    for stray in (10, 0.02):
        with make_task("baoding-p1", 1) as task:
            task.set_parameters({"stray": stray})
            task.reset([0])
            assert task.worst[0] > 0.03
            lengths.append(
                next(t for t in range(200) if task.step(np.zeros((1, 39))).terminated[0])
            )
    assert 0 < lengths[1] < lengths[0]


def test_a_revisited_state_keeps_its_balls_and_gets_targets_on_them():
    with make_task("baoding-p2", 16) as task:
        task.reset(range(16))
        for _ in range(4):
            task.step(np.zeros((16, 39)))
        task.use_archive(0.99, np.random.default_rng(0))
        for name, kept in task.archive.kept.items():
            kept[5, 0] = task.state[name][0]
        task.archive.count[5], balls, place = 1, task.balls.values[0].copy(), task.place[0].copy()
        task.restart(np.arange(16))
        copies = np.flatnonzero(task.archive.origin == 5)
        assert len(copies) > 12 and len(set(task.speed[copies])) > 6
        for copy in copies:
            np.testing.assert_array_equal(task.place[copy], place)
            np.testing.assert_array_equal(task.batch.get_model(copy).body_mass[-2:], balls[:, 1])
        lead = (task.angle - task.phase)[copies]
        assert 0.1 < lead.std() < 0.3 and abs(lead.mean()) < 0.2


@pytest.mark.parametrize(
    ("gap", "turning", "expected"),
    [
        (2.5, 0, 2.5),
        (4, 0, 4 - 2 * np.pi),
        (2.5, 0.03, 2.5 - 2 * np.pi),
        (2.5, -0.03, 2.5),
        (1, 0.03, 1),
    ],
)
def test_the_way_round_meets_far_targets_and_chases_near_ones(gap, turning, expected):
    assert way_round(np, gap, turning, 1.0) == pytest.approx(expected)


def test_phase_two_is_broken_down_by_what_myosuite_draws():
    env = upstream("baoding-p2")
    env.reset(seed=5)
    with make_task("baoding-p2", 1) as task:
        task.reset([5])
        found = {name: x[0] for name, x in task.conditions().items()}
    model, gap = env.unwrapped.model, env.unwrapped.ball_1_starting_angle - 0.75 * np.pi
    assert found["mean mass (kg)"] == pytest.approx(model.body_mass[-2:].mean())
    assert found["starting offset (rad)"] == pytest.approx(np.arccos(np.cos(gap)), abs=0.3)


def test_the_recommended_curriculum_gives_way_to_the_users_own_task_and_to_an_expert():
    def stages(**given):
        return len(new_plan("x", recommended("baoding-p2"), given).settings.curriculum)

    assert stages() and not stages(parameters={"mass_min": 0.2}) and not stages(expert="e")


def test_the_default_recipe_resumes_exactly_and_its_policy_takes_raw_observations(monkeypatch):
    settings = {"steps": 1536, "warmup": 256, "buffer": 2000, "checkpoint_seconds": 0, "threads": 2}
    whole = probes.train("baoding-p1", **settings)
    resumed = probes.broken_and_resumed("baoding-p1", 1280, monkeypatch, **settings)
    np.testing.assert_equal(probes.contents(resumed), probes.contents(whole))
    assert whole.result["episodes"] == 1 and whole.result["with_noise"]["episodes"] == 2
    assert whole.policy.parameters["stray"] == 10  # what training used does not follow the policy
    observation, _ = upstream("baoding-p1").reset()
    assert whole.policy(observation, whole.policy.reset())[0].shape == (39,)
    assert np.isfinite(probes.values(whole, [[*observation, *[0] * (13 + 39)]]))


def test_the_sds_preset_goes_from_holding_to_phase_two():
    settings = new_plan("x", recommended("baoding-p2", "sds"), {"preset": "sds"}).settings
    assert (settings.net, settings.memory, settings.hidden) == ("lstm", 256, (256, 256))
    assert len(settings.curriculum) == 32
    with make_task("baoding-p1", 2) as task, make_task("baoding-p2", 2) as goal:
        curriculum = Curriculum(settings, task)
        task.reset([0, 1])
        assert not task.speed.any() and task.angle[0] != task.angle[1]
        periods = [values["period_min"] for values, _ in curriculum.values[1:12]]
        assert periods == [30, 25, 20, 15, 10, 9, 8, 7, 7, 6, 5]
        curriculum.enter(31)
        np.testing.assert_array_equal(task.reset([0, 1])[:, :86], goal.reset([0, 1])[:, :86])


def test_without_the_extra_the_command_says_what_to_install():
    printed = probes.python(
        """
import sys
sys.modules["myosuite"], sys.stderr = None, sys.stdout
import etude, numpy
from etude.cli.main import run
for line in ("train baoding-p1", "eval baoding-p1", "train myoHandPoseFixed-v0"):
    assert run(line.split()) == 2
import gymnasium
gymnasium.register("myoOwn-v0", "probes:Constant")
assert etude.train("probes:myoOwn-v0", steps=1, envs=2, rollout=2, report=False, quiet=True)
assert run(["tasks"]) == 0
policy = etude.load("baoding-p1")
assert policy(numpy.zeros(86), policy.reset())[0].shape == (39,)"""
    )
    assert printed.count("pip install '.[myo]'") == 4
