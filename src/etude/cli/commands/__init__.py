"""Each command's arguments. A command's fields are the keywords of the function of that name."""

import keyword
from typing import Any

from etude.cli.commands.analysing import Analyze, Report, Rooms, Segment, Study, Synergies
from etude.cli.commands.learning import Ask, Chain, Distill, Explore, Pilco, Resume, Tell, Train
from etude.cli.commands.playing import Check, Eval, Export, Import, Record, Tasks, Video, View

GROUPS: dict[str, tuple[Any, ...]] = {
    "tasks": (Tasks, Check),
    "learn": (Train, Distill, Pilco, Ask, Tell, Explore, Chain, Rooms, Resume),
    "use a policy": (Eval, Record, Video, View, Export, Import),
    "understand": (Report, Synergies, Segment, Analyze, Study),
}
COMMANDS = {kind.__name__.lower(): kind for group in GROUPS.values() for kind in group}


def function_name(command: str) -> str:
    return command + "_" * keyword.iskeyword(command)
