"""Materials: what a learner is given beside its task. A run keeps its own copy of each."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from etude.core.policy import Policy
from etude.core.recording import Recording
from etude.core.settings import REPRESENTATIONS
from etude.core.synergies import Synergies

KINDS: dict[str, Any] = {
    "actions": Synergies,
    "projection": Synergies,
    "expert": Policy,
    "demonstrations": Recording,
}
"""The settings that name a file, and what is in it."""


def files_named(settings: Mapping[str, Any]) -> list[str]:
    """Those of the settings that are given as files, or as what a file would hold."""
    given = (name for name in KINDS if settings.get(name) is not None)
    return [x for x in given if x != "actions" or str(settings[x]).lower() not in REPRESENTATIONS]


def stored_name(name: str) -> str:
    """Of a run's copy, within the run's folder."""
    return f"inputs/{name}.safetensors"


class Materials(NamedTuple):
    actions: Synergies | None = None
    projection: Synergies | None = None
    expert: Policy | None = None
    demonstrations: Recording | None = None
    controller: Any = None
    """For position or velocity actions. It is rebuilt from the gains in the settings."""

    def save(self, folder: Path) -> None:
        """Write the copies that the run's folder lacks."""
        for name in KINDS:
            copy = folder / stored_name(name)
            if (material := getattr(self, name)) is not None and not copy.exists():
                material.save(copy)

    @classmethod
    def load(cls, folder: Path, config: Mapping[str, Any]) -> "Materials":
        """Those that a run's config names, from the run's copies."""
        named = files_named(config)
        return cls(**{x: KINDS[x].load(folder / stored_name(x)) for x in named})
