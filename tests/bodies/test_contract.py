"""What every task promises."""

from dataclasses import replace
from functools import partial

import gymnasium
import numpy as np
import pytest

from etude import UsageError
from etude.bodies.catalogue import BUILT_IN, make_task

SEEDS = [11, 12, 13]
FOREIGN = {
    "in process": partial(make_task, "InvertedPendulum-v5"),
    "in a worker": partial(make_task, "CartPole-v1", workers=1),
    "myosuite": partial(make_task, "myoElbowPose1D6MRandom-v0"),
    "vector": partial(make_task, lambda: gymnasium.make_vec("CartPole-v1", 3)),
}
OVERRULED = {("baoding-p2", "angle"), ("baoding-p2", "direction")}  # both are drawn at random
OVERRULED |= {("playroom", x) for x in BUILT_IN["playroom"].declared}  # they move only the goal
MAKERS = {name: partial(make_task, name) for name in BUILT_IN} | FOREIGN


@pytest.fixture(params=MAKERS)
def task(request):
    with MAKERS[request.param](3) as task:
        if task.name.startswith("pinball"):
            starts = np.linspace((0.05, 0.92), (0.15, 0.97), 10_000)
            task.layout = replace(task.layout, starts=starts)
        if task.name.startswith(("pinball", "playroom")):
            task.horizon = 500
        if not task.varies:
            task.set_parameters({"any_angle": 1})
        yield task


def wander(task, count, seed=0):
    rng, actions = np.random.default_rng(seed), task.actions
    plan = rng.uniform(actions.low, actions.high, (count, 3, len(actions.names)))
    plan = plan.round() if actions.discrete else plan
    return [task.step(action[: task.copies].astype("f")) for action in plan]


def assert_same(first, second):
    np.testing.assert_equal([tuple(x) for x in first], [tuple(x) for x in second])


def test_columns_are_named(task):
    names = (*task.observations.names, *task.privileged)
    observation = task.reset(SEEDS)
    assert observation.shape == (3, len(set(names)))
    assert observation.dtype == task.observations.dtype
    for signal in task.signals(np.zeros((3, len(task.actions.names)))).values():
        assert signal.values.shape == (3, len(set(signal.names)))


def test_equal_seeds_agree_and_copies_differ(task):
    start, steps = task.reset(SEEDS), wander(task, 60)
    assert len(np.unique(start, axis=0)) == 3
    assert not np.array_equal(task.reset([21, 22, 23]), start)
    np.testing.assert_array_equal(task.reset(SEEDS), start)
    assert_same(wander(task, 60), steps)


def test_episode_boundaries(task):
    starts, age = [task.reset(SEEDS)], np.zeros(3)
    for step in wander(task, min(task.horizon or 100, 1000) + 2):
        age += step.valid
        assert not (step.terminated & ~step.ended).any()
        assert not (~step.valid & ~step.ended).any()
        np.testing.assert_array_equal(step.observation[~step.ended], step.reached[~step.ended])
        if task.horizon:
            assert (step.ended == (step.terminated | (age == task.horizon))).all()
            starts.append(step.observation[step.ended])
        age[step.ended] = 0
    starts = np.concatenate(starts)
    assert len(np.unique(starts, axis=0)) == len(starts) >= (6 if task.horizon else 3)


def test_a_saved_state_continues_exactly_in_another_instance(task):
    task.reset(SEEDS)
    wander(task, 30)
    if (state := task.save()) is None:
        assert task.name not in BUILT_IN
        return
    expected = wander(task, 220, seed=1)
    with make_task(task.name, 3, threads=2) as other:
        other.reset([1, 2, 3])
        other.restore(state)
        assert_same(wander(other, 220, seed=1), expected)


def test_unknown_parameters_are_refused(task):
    with pytest.raises(UsageError, match=r"Unknown parameter .*'colour'"):
        task.set_parameters({"colour": 1.0})


@pytest.mark.parametrize("name", BUILT_IN)
def test_an_episode_depends_on_neither_batch_size_nor_recording(name):
    with make_task(name, 3) as batch, make_task(name, 1) as single:
        batch.reset(SEEDS), single.reset(SEEDS[:1])
        for seed in range(30):
            single.signals(np.zeros((1, len(single.actions.names))))
            (many,), (one,) = wander(batch, 1, seed), wander(single, 1, seed)
            np.testing.assert_allclose(one.observation[0], many.observation[0], atol=1e-6)
            assert one.reward[0] == pytest.approx(many.reward[0])


@pytest.mark.parametrize(("name", "key"), [(n, k) for n in BUILT_IN for k in BUILT_IN[n].declared])
def test_parameters_take_effect_at_the_next_episode(name, key):
    with make_task(name, 3) as plain, make_task(name, 3) as changed:
        plain.reset(SEEDS), changed.reset(SEEDS)
        usual, (_, low, high, _) = plain.parameters[key], plain.declared[key]
        if key.endswith("_max"):
            value = min(1.5 * usual, high)
        else:
            value = {"stray": low, "drop_height": high}.get(key, usual / 2 or high)
        changed.set_parameters({key: value})
        assert_same(wander(plain, 2), wander(changed, 2))
        plain.reset(SEEDS), changed.reset(SEEDS)
        first, second = ([step.reached for step in wander(x, 30)] for x in (plain, changed))
        assert not np.array_equal(first, second) or (name, key) in OVERRULED
        with pytest.raises(UsageError, match=f"{key} must be at least"):
            changed.set_parameters({key: low - 1})


@pytest.mark.parametrize("name", BUILT_IN)
def test_a_task_that_says_it_does_not_vary_has_one_episode(name):
    with make_task(name, 3) as task:
        assert task.varies == (len(np.unique(task.reset(SEEDS), axis=0)) > 1)


@pytest.mark.parametrize("name", BUILT_IN)
def test_an_archive_is_saved_with_its_task(name):
    with make_task(name, 3, cut=20) as task, make_task(name, 3, cut=20) as other:
        for each in (task, other):
            each.use_archive(0.8, np.random.default_rng(0))
            each.progress = lambda each=each: each.age / 20
        task.reset(SEEDS)
        wander(task, 90)
        other.restore(task.save())
        assert_same(wander(other, 50, seed=1), wander(task, 50, seed=1))
        assert task.archive.count.any()
