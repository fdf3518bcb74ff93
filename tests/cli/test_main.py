import dataclasses
import inspect
import json
from pathlib import Path

import probes
import pytest
from probes import QUICK, command, flags

import etude
from etude.cli.commands import COMMANDS, function_name, learning
from etude.cli.main import run


def printed(capsys, *arguments):
    assert run([*map(str, arguments), "--json"]) == 0
    return json.loads(capsys.readouterr().out)


@pytest.mark.parametrize("name", COMMANDS)
def test_each_command_has_a_function_with_the_same_options(name):
    fields = dataclasses.fields(getattr(learning, f"{name.title()}Options", COMMANDS[name]))
    options = {x.name: x.default for x in fields if x.name not in ("json", "algo")}
    parameters = inspect.signature(getattr(etude, function_name(name))).parameters
    assert options.keys() == parameters.keys() - {"settings"}
    for key, default in options.items():
        assert default is dataclasses.MISSING or default == parameters[key].default


def test_help_imports_nothing_heavy():
    code = "import sys; from etude.cli.main import run; run(['-h']); print('numpy' in sys.modules)"
    words = probes.python(code).split()
    assert words[-1] == "False" and set(COMMANDS) <= set(words)


def test_from_training_to_a_recording(capsys):
    arguments = ["--steps", 128, "--out", "a", "--no-report", "--parameters", "spread", 0.5]
    result = printed(capsys, "train", "arm-reach", *arguments, *flags(QUICK))
    assert {"steps", "seconds", "return", "score"} <= result.keys()
    assert result == etude.Run("a").result | {"run": "a", "report": None}
    assert printed(capsys, "resume", "a", "--steps", 192, "--no-report")["resumed_from"] == 128
    assert printed(capsys, "eval", "a", "--episodes", 3) == etude.eval("a", episodes=3)
    assert printed(capsys, "record", "a", "--out", "r", "--episodes", 2)["rows"] == 100
    assert printed(capsys, "tasks")["tasks"]["arm-reach"]["scored"]


@pytest.mark.parametrize(
    "line", ["", "tasks", "eval {} --episodes 1", "record {} --out r", "resume {} --no-report"]
)
def test_results_as_text(line, capsys):
    assert run(line.format(probes.train("Pendulum-v1", steps=64).path).split()) == 0
    assert len(capsys.readouterr().out.split()) > 3


@pytest.mark.parametrize(
    "line", ["trian", "train nothing", "train arm-reach --gama 1", "eval absent", "resume ."]
)
def test_a_mistake_exits_with_2_and_no_traceback(line):
    process = command(*line.split())
    output, errors = process.communicate()
    assert (process.returncode, output) == (2, "")
    assert errors and "Traceback" not in errors
    assert not list(Path().iterdir())


def test_a_module_named_once_serves_later_commands_and_json_stays_clean():
    arguments = ["--steps", 64, "--out", "a", "--no-report", "--json", *flags(QUICK)]
    assert (
        json.loads(command("train", "probes:Chatty-v0", *arguments).communicate()[0])["steps"] == 64
    )
    assert json.loads(command("eval", "a", "--json").communicate()[0])["return"] == 3


def test_an_unwritable_cache_costs_only_time():
    Path("file").touch()
    arguments = ["probes:Constant-v0", "--steps", 64, "--no-report", "--quiet", *flags(QUICK)]
    process = command("train", *arguments, XDG_CACHE_HOME=str(Path("file").resolve()))
    assert (process.communicate()[1], process.returncode) == ("", 0)
