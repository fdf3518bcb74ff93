"""Materials: what a learner is given beside its task. A run keeps its own copy of each."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from etude.core.policy import Policy
from etude.core.synergies import Synergies

KINDS: dict[str, Any] = {"actions": Synergies, "projection": Synergies, "expert": Policy}
"""The settings that name a file, and what is in it."""


def stored_name(name: str) -> str:
    """Of a run's copy, within the run's folder."""
    return f"inputs/{name}.safetensors"


class Materials(NamedTuple):
    actions: Synergies | None = None
    projection: Synergies | None = None
    expert: Policy | None = None

    def save(self, folder: Path) -> None:
        for name, material in self._asdict().items():
            if material is not None:
                material.save(folder / stored_name(name))

    @classmethod
    def load(cls, folder: Path, config: Mapping[str, Any]) -> "Materials":
        """Those that a run's config names, from the run's copies."""
        named = [name for name in KINDS if config.get(name)]
        return cls(**{x: KINDS[x].load(folder / stored_name(x)) for x in named})
