"""Teach bodies motor skills, from novice to expert, on an ordinary CPU."""

import importlib
import random
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from etude.api.acquiring import rooms as rooms
    from etude.api.analysing import synergies as synergies
    from etude.api.chaining import chain as chain
    from etude.api.checking import check as check
    from etude.api.diagnosing import analyze as analyze
    from etude.api.exploring import Explorer as Explorer
    from etude.api.exploring import explore as explore
    from etude.api.exporting import export as export
    from etude.api.importing import import_ as import_
    from etude.api.listing import tasks as tasks
    from etude.api.loading import load as load
    from etude.api.playing import eval as eval
    from etude.api.playing import record as record
    from etude.api.rigging import ask as ask
    from etude.api.rigging import pilco as pilco
    from etude.api.rigging import tell as tell
    from etude.api.segmenting import segment as segment
    from etude.api.showing import report as report
    from etude.api.showing import video as video
    from etude.api.showing import view as view
    from etude.api.training import distill as distill
    from etude.api.training import resume as resume
    from etude.api.training import train as train
    from etude.bodies.own.task import ModelTask as ModelTask
    from etude.core.errors import EtudeError as EtudeError
    from etude.core.errors import UsageError as UsageError
    from etude.core.policy import Policy as Policy
    from etude.core.recording import Recording as Recording
    from etude.core.robot import Bezier as Bezier
    from etude.core.run import Run as Run
    from etude.core.synergies import Synergies as Synergies
    from etude.methods.babbling.repertoire import Repertoire as Repertoire
    from etude.studies.study import study as study

# Each name is imported when first used, so that `import etude` and `etude --help` are instant.
_HOMES = {
    "synergies": "api.analysing",
    "analyze": "api.diagnosing",
    "chain": "api.chaining",
    "check": "api.checking",
    "export": "api.exporting",
    "view": "api.showing",
    "segment": "api.segmenting",
    "rooms": "api.acquiring",
    "study": "studies.study",
    "distill": "api.training",
    "import_": "api.importing",
    "tasks": "api.listing",
    "eval": "api.playing",
    "load": "api.loading",
    "record": "api.playing",
    "report": "api.showing",
    "video": "api.showing",
    "explore": "api.exploring",
    "Explorer": "api.exploring",
    "Bezier": "core.robot",
    "Repertoire": "methods.babbling.repertoire",
    "pilco": "api.rigging",
    "ask": "api.rigging",
    "tell": "api.rigging",
    "resume": "api.training",
    "train": "api.training",
    "EtudeError": "core.errors",
    "UsageError": "core.errors",
    "ModelTask": "bodies.own.task",
    "Policy": "core.policy",
    "Recording": "core.recording",
    "Run": "core.run",
    "Synergies": "core.synergies",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'etude' has no attribute {name!r}")
    state = random.getstate()  # importing Rich draws from the generator that the caller has seeded
    module = importlib.import_module(f"etude.{_HOMES[name]}")
    random.setstate(state)
    return getattr(module, name)


def __dir__() -> list[str]:
    return sorted(_HOMES)
