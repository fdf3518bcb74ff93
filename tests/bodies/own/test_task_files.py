import shutil
from importlib.util import find_spec
from pathlib import Path

import gymnasium
import mujoco
import numpy as np
import pytest
from models import REACH, SERVOS, arm, made, written
from probes import SHARED, broken_and_resumed, command, contents, needs_shared, train

import etude
from etude import UsageError
from etude.bodies.own.loading import design_in, design_of

VARY = """
[vary.mass]
field = ["body_mass", "body_inertia"]
of = "lower"
scale = [1, 3]
[vary.pull]
field = "opt.gravity"
index = 0
value = [1, 2]
[vary.drag]
field = "dof_damping"
add = 0.25
"""


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"goal": 'kind = "reach"\nsite = "tpi"'}, r"Did you mean 'tip'.*body: upper, lower"),
        ({"goal": 'kind = "reach"'}, r"site = .*Choose from: tip"),
        ({"goal": 'kind = "reach"\nsite = "upper"'}, "no actuator can move"),
        ({"goal": 'kind = "raech"'}, "reach, pose, velocity, track"),
        ({"goal": 'site = "tip"'}, "kind = "),
        ({"goal": REACH + "\nseconds = 2"}, "seconds goes above"),
        ({"goal": 'kind = "pose"\njoints = ["knee"]'}, "Choose from: shoulder, elbow"),
        ({"goal": 'kind = "pose"\njoints = { elbow = 90 }'}, "degrees = true"),
        ({"goal": 'kind = "velocity"\nspeed = 1'}, "no body can travel"),
        ({"goal": 'kind = "velocity"\nspeed = 1\njoint = "elbow"'}, "has limits"),
        ({"goal": 'kind = "track"\nfile = "arm.csv"'}, "no motion at"),
        ({"top": "steps = 5"}, "--config"),
        ({"top": "rate = 60"}, "50 or 66.67 or 100"),
        ({"top": 'start = "home"'}, "Choose from: random, default"),
        ({"top": "format = 9"}, "Upgrade"),
        ({"top": "actions = { elbow = [-9, 9] }"}, "beyond its ctrlrange"),
        ({"model": arm('<motor joint="elbow"/>')}, r"bounds the controls of elbow.*\[actions\]"),
        ({"model": arm("")}, "no actuators"),
        ({"model": arm(elbow='type="slide"')}, "'elbow' has no range"),
        ({"model": arm(elbow='rnage="0 1"')}, r"(?s)rejects arm\.xml.*rnage"),
        ({"model": arm('<motor joint="knee"/>')}, r"(?s)rejects arm\.xml.*knee"),
        ({"model": "not xml"}, r"rejects arm\.xml"),
        ({"more": VARY.replace("dof_damping", "dof_dampng")}, "Did you mean 'dof_damping'"),
        ({"more": VARY.replace('"lower"', '"hand"')}, "Choose from: world, upper, lower"),
        ({"more": VARY.replace("index = 0", "index = 3")}, "index is 0 to 2"),
        ({"more": VARY.replace("[1, 3]", "[-1, 3]")}, "negative"),
        ({"more": '[vary.k]\nfield = "jnt_stiffness"\nscale = 2'}, "no scale changes"),
        ({"more": "[[curriculum]]\nparameters = { mass = 1 }"}, "Stage 1.*'mass'"),
    ],
)
def test_a_mistake_names_its_cause_and_what_would_do(changes, words):
    with pytest.raises(UsageError, match=words):
        etude.check(written(**changes), picture=False)


def test_a_wrong_file_name_lists_the_right_ones():
    Path(written()).write_text(Path("task.toml").read_text().replace("arm.xml", "amr.xml"))
    with pytest.raises(UsageError, match=r"no model at amr\.xml\. Did you mean 'arm\.xml'"):
        etude.train("task.toml")
    with pytest.raises(UsageError, match=r"has: task\.toml"):
        etude.train("reach.toml")
    with pytest.raises(UsageError, match="has no goal"):
        etude.train("arm.xml")


def test_a_file_as_windows_saves_it():
    usual = made().reset([1, 2, 3])
    Path("my models").mkdir()
    Path("arm.xml").rename("my models/arm.xml")
    text = 'Model = \'my models\\arm.xml\'\r\n\r\n[Goal]\r\nKind = "Reach"\r\nSITE = "Tip"\r\n'
    Path("TASK.TOML").write_text(text, "utf-8-sig")
    task = gymnasium.make("etude.envs:etude/Task-v0", task=Path("TASK.TOML"))
    np.testing.assert_array_equal(task.reset(seed=1)[0], usual[0])
    for slip, words in (("“a”", "curly"), ('"C:\\my\\arm.xml"', "forward"), ("0,5", "point")):
        Path("slip.toml").write_text(f"model = {slip}")
        with pytest.raises(UsageError, match=words):
            etude.check("slip.toml")


def test_action_ranges_come_from_whatever_the_model_bounds():
    actuators = '<motor joint="shoulder" gear="2" forcerange="-3 4"/><position joint="elbow"/>'
    task = made(
        model=arm(actuators + '<motor name="extra" joint="elbow"/>'),
        top='actions = { "ex*" = [0, 7] }',
    )
    np.testing.assert_allclose(
        [task.actions.low, task.actions.high], [[-3, 0, 0], [4, np.pi * 2 / 3, 7]]
    )


def test_a_varied_model_moves_as_one_that_was_compiled_so():
    task = made(more=VARY)
    task.reset([1, 2, 3])
    drawn, start = task.conditions(), task.qpos.copy()
    assert len(set(drawn["mass"])) == 3 and 1 < drawn["mass"].min() < drawn["mass"].max() < 3
    task.step(np.ones((3, 2)))
    for i in range(3):
        text = (
            arm().replace('name="forearm"', f'mass="{drawn["mass"][i]}"').replace('"0.5"', '"0.75"')
        )
        data = mujoco.MjData(model := mujoco.MjModel.from_xml_string(text))
        model.opt.gravity[0], data.qpos, data.ctrl = drawn["pull"][i], start[i], 1
        mujoco.mj_step(model, data, task.substeps)
        np.testing.assert_allclose(task.qvel[i], data.qvel, rtol=1e-7)


def test_a_curriculum_moves_a_field_and_the_run_resumes_exactly(monkeypatch):
    file = written(more=VARY + "[[curriculum]]\nsteps = 128\nparameters = { mass_max = 1 }")
    settings = {"steps": 512, "evaluations": 4, "archive": 0.5}
    whole = train(file, **settings)
    assert whole.result["stages_began"] == [0, 128]
    np.testing.assert_equal(
        contents(broken_and_resumed(file, 384, monkeypatch, **settings)), contents(whole)
    )


def test_a_run_and_its_policy_outlive_their_files():
    run = train(file := written(), steps=64, out="run")
    expected = etude.eval(run, episodes=3)
    written(model=arm().replace(".3 0 0", ".301 0 0"))
    with pytest.raises(UsageError, match="another task or model"):
        train(file, steps=128, out="run", resume=True)
    assert etude.eval(run, task=file, episodes=3) != expected
    Path(file).unlink(), Path("arm.xml").unlink()
    shutil.copy(run.policy_file, "alone.safetensors")
    etude.load(run).save("shared.safetensors", with_task=True)
    for policy in (run, run.policy_file, run.snapshots[64], "shared.safetensors"):
        assert etude.eval(policy, episodes=3) == expected
    assert not any(b"arm.xml" in x.read_bytes() for x in Path().rglob("*.safetensors"))
    with pytest.raises(UsageError, match="--task"):
        etude.eval("alone.safetensors")
    assert etude.eval("alone.safetensors", task=written(), episodes=3) == expected
    assert str(Path.cwd()).encode() not in run.policy_file.read_bytes()
    assert command("resume", "run", "--steps", 128, "--no-report").wait() == 0


@pytest.mark.parametrize(
    ("package", "file"),
    [
        ("dm_control", "suite/walker.xml"),
        ("myo_sim", "models/legacy/elbow/myoelbow_1dof6muscles.xml"),
    ],
)
def test_includes_and_meshes_travel_with_a_model(package, file, monkeypatch):
    design = design_of(Path(find_spec(package).origin).parent / file)
    monkeypatch.setattr("etude.bodies.own.loading._known", [])
    again = design_in(design.archive, "it")
    assert again is not design and again.files == design.files
    np.testing.assert_array_equal(again.model.mesh_vert, design.model.mesh_vert)


OWN = """
import numpy as np
import etude

class Spin(etude.ModelTask):
    file, horizon = "arm.xml", 5

    def observe(self):
        return [*super().observe(), self.batch.site("tip").xpos]

    def reward(self, action):
        return self.batch.body("lower").xpos[:, 0]
"""


def test_a_subclass_has_its_own_reward_from_the_first_step(monkeypatch):
    written()
    Path("spinning.py").write_text(OWN)
    monkeypatch.syspath_prepend(Path.cwd())
    run = train("spinning:Spin", steps=64)
    played = etude.record(run, episodes=1)
    assert played.names["observation"][-4:] == ("qvel.elbow", "own.0", "own.1", "own.2")
    np.testing.assert_allclose(played["reward"][:-1, 0], 0.3 * np.cos(played["position"][1:, 0]))
    assert played.lengths == (5,) and "score" not in run.result

    class Single(etude.ModelTask):
        file = "task.toml"

        def reward(self, action):
            return 1.0

    with pytest.raises(UsageError, match="a number for each copy"):
        train(Single)


def test_check_says_what_it_understood_and_draws_it():
    found = etude.check(written(), out="task.svg")
    assert found["region"]["diameter"] == pytest.approx(1, rel=1e-3)
    assert (found["actuators"], found["problems"]) == ({"motor": 2}, [])
    assert "within reach" in Path("task.svg").read_text()
    assert etude.check("arm.xml", picture=False)["sites"] == ["tip"]
    assert etude.check("CartPole-v1", picture=False)["horizon"] == 500


@pytest.mark.parametrize(
    ("model", "words"),
    [
        (arm(elbow='range="0 2"'), 'angle="radian"'),
        (arm(axis="0 1 0").replace("-5 5", "-.01 .01"), "hold almost no posture"),
        (arm().replace("-5 5", "-1e9 1e9"), "blew up"),
    ],
    ids=["radians", "weak", "unstable"],
)
def test_check_names_a_problem(model, words):
    assert words in " ".join(etude.check(written(model=model), picture=False)["problems"])


def test_check_names_a_start_inside_an_obstacle():
    model = arm(world='<geom type="sphere" size=".1" pos=".4 0 .02"/>')
    task = written('kind = "velocity"\njoint = "shoulder"\nspeed = 1', model=model)
    assert "deep in a contact" in " ".join(etude.check(task, picture=False)["problems"])


@needs_shared
@pytest.mark.parametrize(
    ("name", "goal"),
    [
        ("humanoid", 'kind = "velocity"\nspeed = 1'),
        ("humanoid", 'kind = "reach"\nsite = "hand_right"'),
        ("slider_crank", 'kind = "reach"\nsite = "cranksite2"'),
    ],
)
def test_mujocos_own_models(name, goal):
    model = (SHARED / f"mjcf/mujoco/{name}.xml").read_text()
    assert etude.check(written(goal, model=model), picture=False)["problems"] == []


TETRAHEDRON = "v 0 0 0\nv .1 0 0\nv 0 .1 0\nv 0 0 .1\nf 1 3 2\nf 1 2 4\nf 1 4 3\nf 2 3 4\n"


@pytest.mark.parametrize(
    ("compiler", "file"),
    [
        ('meshdir="meshes" strippath="true"', "elsewhere/m.obj"),
        ('meshdir="{here}/meshes"', "m.obj"),
        ("", "{here}/meshes/m.obj"),
        ("", "../robot/meshes/m.obj"),
    ],
)
def test_a_model_is_stored_whole_however_it_names_its_meshes(compiler, file, monkeypatch):
    Path("robot/meshes").mkdir(parents=True)
    Path("robot/meshes/m.obj").write_text(TETRAHEDRON)
    more = f'<compiler {compiler}/><asset><mesh name="m" file="{file}"/></asset>'
    Path("robot/arm.xml").write_text(arm(more=more.format(here=Path("robot").absolute())))
    design = design_of(Path("robot/arm.xml"))
    shutil.rmtree("robot")
    monkeypatch.setattr("etude.bodies.own.loading._known", [])
    assert design_in(design.archive, "it").model.nmeshvert == 4
    assert not any(str(Path.cwd()).encode() in x for x in design.files.values())


def test_a_subclass_does_not_resume_on_an_edited_task():
    def kind(goal):
        return type("Mine", (etude.ModelTask,), {"file": written(goal)})

    run = train(kind(REACH), steps=64)
    with pytest.raises(UsageError, match="another task or model"):
        etude.resume(run, steps=128, task=kind(REACH + "\ntolerance = 0.5"))


def test_a_subclass_keeps_its_targets_and_the_names_of_the_blocks_that_it_leaves():
    class Odd(etude.ModelTask):
        file = written(model=arm(SERVOS))

        def start(self, copy, rng):
            self.qpos[copy] = 0.5

        def observe(self):
            angles, *others = super().observe()
            return [np.degrees(angles), *others]

    task = Odd(3)
    task.reset([1, 2, 3])
    assert task.observations.names[:3] == ("own.0", "own.1", "cos.shoulder") and task.drive is None
    assert len(np.unique(task.target, axis=0)) == 3


def test_a_servo_that_sums_its_control_begins_at_rest():
    task = made(
        model=arm(
            SERVOS.replace("position", "intvelocity")
            .replace("/>", ' actrange="-4 4"/>')
            .replace('"5" act', '"5" ctrlrange="-1 1" act')
        )
    )
    task.reset([1, 2, 3])
    start = task.qpos.copy()
    task.step(np.zeros((3, 2)))
    np.testing.assert_allclose(task.qpos, start, atol=1e-9)


def test_a_varied_site_moves_the_point_and_any_inertia_may_move():
    more = '[vary.tool]\nfield = "site_pos"\nof = "tip"\nscale = 2\n'
    more += '[vary.centre]\nfield = "body_ipos"\nadd = 0.01'
    ball = '<body pos="2 0 0"><freejoint/><geom type="sphere"/></body>'
    task = made(more=more, top='start = "default"', model=arm(world=ball))
    task.reset([1, 2, 3])
    assert task.signals(np.zeros((3, 2)))["point"].values[:, 0] == pytest.approx(0.7, abs=1e-3)


def test_a_study_reuses_a_task_files_runs_until_its_model_changes():
    def done(*tasks):
        settings = "steps = 64\nenvs = 4\nrollout = 16\nevaluations = 1\ntest_episodes = 2"
        Path("s.toml").write_text(f"tasks = {[*tasks]}\nseeds = 1\n[settings]\n{settings}")
        return etude.study("s.toml", work=len(tasks) == 1, report=False, quiet=True)["done"]

    assert done(written()) == done(other := written(name="other"), "task.toml") == 1
    written(model=arm(elbow='range="0 90"'))
    assert done(other, "task.toml") == 0


def test_a_subclass_with_its_own_reward_can_be_shaped_by_the_miss():
    class Flat(etude.ModelTask):
        file = written()

        def reward(self, action):
            return np.zeros(self.copies)

    assert train(Flat, steps=64, shaping={"miss": -1}).result["steps"] == 64


@pytest.mark.parametrize("name", ["arm.mjcf", "ARM.XML", "arm"])
def test_a_model_is_known_by_its_content(name):
    Path(name).write_text(arm())
    assert etude.check(Path(name), picture=False)["sites"] == ["tip"]
