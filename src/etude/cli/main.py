"""The entry point: parse, call the function of the same name, print."""

import json
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Any

import tyro

import etude
from etude.cli.commands import COMMANDS, GROUPS, function_name
from etude.cli.output import as_json, as_text
from etude.core.errors import EtudeError, unknown
from etude.core.interrupts import exiting_on_signals

STYLE = (tyro.conf.DisallowNone, tyro.conf.HelptextFromCommentsOff)
_VARIADIC = {"tell": "logs", "report": "runs", "segment": "sources"}
"""The option that a function takes as *arguments."""


def main() -> None:
    # No thread of BLAS's is needed (see `thread_budget`), and starting them takes time.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    sys.path.append(os.getcwd())  # noqa: PTH109  # for module:Id; last, so that it shadows nothing
    # Only the result goes to standard output, whatever a simulator's native code prints.
    sys.stdout = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)
    with exiting_on_signals():
        sys.exit(run(sys.argv[1:]))


def run(arguments: Sequence[str]) -> int:
    """Carry out one command line, and return its exit status."""
    name, *rest = arguments or ["--help"]
    try:
        if name in ("-h", "--help"):
            print(_overview())
        elif name == "--version":
            from importlib.metadata import version

            print(f"etude {version('etude')}")
        elif name in COMMANDS:
            _call(
                name, vars(tyro.cli(COMMANDS[name], prog=f"etude {name}", args=rest, config=STYLE))
            )
        else:
            raise unknown("command", name, COMMANDS)
    except EtudeError as error:
        print(f"etude: {error}", file=sys.stderr)
        return error.status
    except KeyboardInterrupt:
        print("etude: interrupted.", file=sys.stderr)
        return 128 + signal.SIGINT
    return 0


def _call(name: str, options: dict[str, Any]) -> None:
    wants_json = options.pop("json")
    with redirect_stdout(sys.stderr):  # what a user's environment prints is not the result
        many = [options.pop("run")] if name == "tell" else []
        many += options.pop(_VARIADIC[name]) if name in _VARIADIC else ()
        value = getattr(etude, function_name(name))(*many, **options)
    result = as_json(name, value, options)
    print(json.dumps(result) if wants_json else as_text(name, result))


def _overview() -> str:
    commands = "\n".join(
        "\n".join([f"{title}:", *(f"  {x.__name__.lower():<11}{x.__doc__}" for x in group)])
        for title, group in GROUPS.items()
    )
    return (
        f"usage: etude COMMAND [OPTIONS]\n\n{etude.__doc__}\n\n{commands}\n\n"
        "`etude COMMAND --help` lists a command's options. Try `etude train arm-reach`."
    )
