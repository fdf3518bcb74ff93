"""Environments as users write them: odd units, shared simulators, and every kind of action."""

from functools import partial

import gymnasium
import numpy as np
import onnxruntime
import probes
import pytest
from gymnasium import spaces
from gymnasium.vector import AutoresetMode, SyncVectorEnv
from gymnasium.wrappers import TimeLimit

import etude
from etude import UsageError
from etude.core.spaces import Actions, Observations
from etude.core.stages import last_stage, linear_stage

LEARN = {"steps": 2048, "rollout": 64, "gamma": 0.0, "learning_rate": 0.01, "test_episodes": 5}


class Aim(gymnasium.Env):
    """Pays for answering each target in [-1, 1] with itself. Blind, ten steps return -5."""

    observation_space = spaces.Box(-np.inf, np.inf, (2,))

    def __init__(self, scale=1.0, origin=0.0, space=None, meaning=np.sum, world=None):
        self.scale, self.origin, self.meaning = scale, origin, meaning
        self.action_space = space or spaces.Box(-1, 1, (1,))
        self.world = {} if world is None else world

    def draw(self):
        self.world["target"] = self.np_random.uniform(-1, 1)
        return self.origin + self.scale * np.array([self.world["target"], 0.3])

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        return self.draw(), {}

    def step(self, action):
        assert self.action_space.contains(action) and action.dtype == self.action_space.dtype
        reward = -abs(float(self.meaning(action)) - self.world["target"])
        return self.draw(), reward, False, False, {}


def limited(kind=Aim, **options):
    return lambda: TimeLimit(kind(**options), 10)


def perfect():
    actions = Actions.vector(["answer"], -1, 1)
    stages = linear_stage("sample", np.eye(2, 1), np.zeros(1)), last_stage(actions, False)
    return etude.Policy("", Observations.vector(["target", "other"]), actions, stages)


def earned(factory, act):
    """The mean return of a function of the observation, in a plain Gymnasium loop."""
    with factory() as env:
        observation, total = env.reset(seed=0)[0], 0.0
        for _ in range(100):
            observation, reward, *_ = env.step(act(observation))
            total += reward
    return total / 10


def assert_learned(run, factory, least):
    """The run's own figure, the saved policy and its ONNX model all reach that return."""
    policy, about = etude.load(run.path), etude.export(run, out="policy.onnx")
    session, space = onnxruntime.InferenceSession("policy.onnx"), factory().action_space

    def by_onnx(observation):
        given = {"observation": observation[None].astype(about["observation_dtype"])}
        return session.run(None, given)[0][0].astype(space.dtype)

    own = earned(factory, lambda x: policy(x, policy.reset())[0])
    assert min(own, run.result["return"]) > least
    assert earned(factory, by_onnx) == pytest.approx(own, abs=0.01)


@pytest.mark.parametrize(("scale", "origin"), [(1e-9, 0), (1e-7, 300), (1e35, 1e37)])
def test_units_and_origin_do_not_matter(scale, origin):
    factory = limited(scale=scale, origin=origin)
    run = probes.train(factory, **LEARN)
    assert_learned(run, factory, -1.5)
    seen = etude.record(run, task=factory, episodes=2)["observation"]
    assert len(np.unique(seen[:, 0])) == 20


def test_sac_replays_observations_far_from_zero_across_a_resume():
    factory = limited(origin=1e10)
    run = probes.train(
        factory, algo="sac", steps=512, gamma=0.0, updates=1, n_step=1, tau=0.5, learning_rate=0.01
    )
    run = etude.resume(run.path, steps=1024, task=factory, quiet=True, report=False)
    assert etude.eval(run, task=factory, episodes=5)["return"] > -2


@pytest.mark.parametrize(
    ("space", "meaning", "least"),
    [
        (spaces.MultiDiscrete([3, 2], start=[-1, 5]), lambda a: a[0] / 2 + a[1] / 2 - 2.75, -2.3),
        (spaces.MultiBinary((2, 1)), lambda a: int(a[0, 0]) - 0.5, -3),
        (spaces.Box(-10, 10, (1,), np.int16), lambda a: a[0] / 10, -1.5),
        (spaces.Box(-0.1, 0.1, (1,), np.float64), lambda a: a[0] * 10, -1.5),
        (spaces.Box(1e9 - 1, 1e9 + 1, (1,), np.float64), lambda a: a[0] - 1e9, -1.5),
    ],
    ids=["MultiDiscrete", "MultiBinary", "integers", "float64", "far"],
)
def test_every_kind_of_action_is_learned_and_sent_as_declared(space, meaning, least):
    factory = limited(space=space, meaning=meaning)
    run = probes.train(factory, **LEARN)
    assert_learned(run, factory, least)
    played = etude.record(run, task=factory, episodes=1, stochastic=True)["action"]
    assert all(space.contains(x.reshape(space.shape).astype(space.dtype)) for x in played)


class Unseeded(Aim):
    """Like a robot, it never repeats an episode."""

    def __init__(self, chance, **options):
        super().__init__(**options)
        self.np_random = chance

    def reset(self, *, seed=None, options=None):
        return self.draw(), {}


class Device(Aim):
    """Only so many can be open."""

    def __init__(self, users, most=1):
        super().__init__()
        if len(users) == most:
            raise OSError("the port is busy")
        self.users = users
        users.add(self)

    def close(self):
        self.users.discard(self)


@pytest.mark.parametrize(
    "factory",
    [
        limited(Unseeded, world={}, chance=np.random.default_rng(0)),
        limited(Device, users=set(), most=3),
        partial(SyncVectorEnv, [limited(world={})] * 4),
    ],
    ids=["noisy", "licence", "vector"],
)
def test_a_perfect_policy_is_scored_as_such_on_instances_that_conflict(factory):
    assert etude.eval(perfect(), task=factory, episodes=10)["return"] > -1e-5


@pytest.mark.parametrize("factory", [limited(world={}), limited(Device, users=set(), most=4)])
def test_instances_that_cannot_run_side_by_side_become_one(factory, capsys):
    run = probes.train(factory, **LEARN | {"rollout": 256, "quiet": False})
    assert run.config["envs"] == 1 and "Using one instance" in capsys.readouterr().err
    assert run.result["return"] > -1.5
    assert etude.eval(run, task=factory, episodes=10)["return"] > -1.5


def test_an_analysis_says_why_it_cannot_run_on_a_shared_simulator():
    run = probes.train(shared := limited(world={}), steps=64)
    with pytest.raises(UsageError, match=r"many instances .* disturb each other"):
        etude.analyze("landscape", run, task=shared, grid=3, threads=1)


def test_instances_may_return_one_and_the_same_array():
    buffer = np.zeros(2)

    class Reusing(Aim):
        def draw(self):
            buffer[:] = super().draw()
            return buffer

    assert etude.eval(perfect(), task=limited(Reusing), episodes=4)["return"] > -1e-5


def test_a_noisy_environment_keeps_its_copies():
    made, factory = [], limited(Unseeded, chance=np.random.default_rng(0))
    etude.eval(perfect(), task=lambda: made.append(1) or factory(), episodes=10)
    assert len(made) == 10


def test_a_device_is_free_again_for_the_report_and_the_video():
    class Drawn(Device):
        render_mode = "rgb_array"

        def render(self):
            return np.zeros((16, 16, 3), np.uint8)

    factory = limited(Drawn, users=set())
    run = probes.train(factory, steps=512, rollout=256, report=True)
    assert "<video" in run.report_file.read_text()
    assert etude.video(run, task=factory, episodes=2).exists()


def test_evaluation_on_the_one_instance_sees_none_of_trainings_help():
    options = {"training_parameters": {"wage": 5}, "cut_episodes": 2, "evaluations": 4}
    run = probes.train(probes.Tunable, envs=1, rollout=5, steps=40, **options)
    assert set(run.metrics["return"]) == {10} and run.result["return"] == 3


def test_a_reused_buffer_does_not_hide_the_last_observation():
    class Reusing(probes.Counting):
        def observe(self):
            self.buffer = getattr(self, "buffer", np.zeros(1, "f"))
            self.buffer[0] = self.t
            return self.buffer

    factory = partial(SyncVectorEnv, [Reusing] * 4, autoreset_mode=AutoresetMode.SAME_STEP)
    policy = etude.Policy("", Observations.vector(["t"]), perfect().actions, perfect().stages[1:])
    played = etude.record(policy, task=factory, episodes=1)
    assert played["next_observation"][:, 0].tolist() == [1, 2, 3]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"reset": lambda self: np.zeros(2)}, "seed and options"),
        ({"step": lambda self, a: (np.zeros(2), 0.0, False, {})}, "step must return"),
        ({"step": lambda self, a: (np.zeros(2), np.ones(2), False, False, {})}, "its reward"),
        ({"step": lambda self, a: (np.zeros(2), {"x": 1}, False, False, {})}, "its reward"),
        ({"step": lambda self, a: (np.zeros(2), 0, np.ones(2), False, {})}, "its terminated"),
        ({"__init__": lambda self: 1 / 0}, "ZeroDivisionError.*line"),
    ],
)
def test_a_departure_from_gymnasium_is_explained(change, message):
    with pytest.raises(UsageError, match=message):
        etude.eval(perfect(), task=limited(type("Odd", (Aim,), change)))
