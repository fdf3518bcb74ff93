"""Every learner's settings, by the name that `algo` gives it. This imports nothing heavy."""

from typing import Any

from etude.core.settings import LearnerSettings
from etude.methods.babbling.settings import BabblingSettings
from etude.methods.pilco.settings import PilcoSettings
from etude.methods.rl import settings as rl
from etude.methods.skills.settings import PUBLISHED, ChainSettings

METHODS: dict[str, type[LearnerSettings]] = {
    **rl.ALGORITHMS,
    "pilco": PilcoSettings,
    "explore": BabblingSettings,
    "chain": ChainSettings,
}
DEFAULTS: dict[str, Any] = rl.DEFAULTS | {
    "pilco": {"trials": 5},
    "explore": {"movements": 5000},
    "chain": {"steps": 200_000},
    "published": PUBLISHED,
}
BUDGET = ("minutes", *dict.fromkeys(kind.unit for kind in METHODS.values()))
"""The settings that say how long a run is."""
