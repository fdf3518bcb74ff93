"""Refuses settings whose values would change nothing, given the task and the other settings.

Each settings class's `idle` has the settings that a run's config.toml leaves out. These are the
rest. They are accepted at the values that the run would have anyway, because a run's config.toml is
a valid config file. A study accepts them too, as one value may matter in only some of its runs.
"""

from collections.abc import Iterable
from typing import Any, TypeAlias

from etude.api.learners import planned
from etude.bodies.pinball import Pinball
from etude.core.errors import UsageError

Rules: TypeAlias = Iterable[tuple[object, tuple[str, ...], str]]
"""Each is a condition, the settings that have no effect if it is true, and the reason."""


def refuse_idle_values(sitting: Any) -> None:
    """Raise UsageError if the user changed a setting that the sitting's learner would ignore."""
    settings, given = sitting.plan.settings, sitting.given
    for holds, names, reason in _RULES[sitting.plan.algo](sitting, settings):
        for name in (x for x in names if holds and x in given):
            others = {k: x for k, x in given.items() if k != name}
            usual = planned(sitting.source, others, sitting.materials.expert).settings
            if getattr(settings, name) != getattr(usual, name):
                raise UsageError(f"The setting {name!r} would have no effect: {reason}. Remove it.")


def _agent(sitting: Any, settings: Any) -> Rules:
    horizon, stages = sitting.judge.task.horizon, settings.curriculum
    unaveraged = (x.episodes != 100 and x.score is None and x.mean_return is None for x in stages)
    return (
        (not (settings.hidden or settings.critic_hidden), ("activation",), "no layer is hidden"),
        (settings.evaluations == 1, ("finalists",), "one evaluation gives one snapshot"),
        (
            horizon and (settings.cut_episodes or 0) > horizon,
            ("cut_episodes",),
            f"the task's own time limit ends episodes sooner, after {horizon} steps",
        ),
        (
            not round(settings.lead * settings.envs),
            ("lead",),
            f"that share of {settings.envs} environments rounds to none",
        ),
        (
            settings.imitation == 1 and settings.guidance,
            ("guidance",),
            "imitation takes the whole budget",
        ),
        (
            any(unaveraged),
            ("curriculum",),
            "a stage has `episodes` to average, and neither a score nor a mean_return to reach",
        ),
    )


def _ppo(sitting: Any, settings: Any) -> Rules:
    return (
        *_agent(sitting, settings),
        (not settings.gamma, ("gae_lambda",), "gamma is 0"),
        (settings.expert and settings.imitation == 1, ("clip",), "the policy only imitates"),
    )


def _sac(sitting: Any, settings: Any) -> Rules:
    updates = settings.updates * settings.envs * settings.rollout_length(settings.envs)
    return (
        *_agent(sitting, settings),
        (
            updates < 0.5,
            ("updates",),
            "every rollout gets at least one update, so fewer need a longer rollout",
        ),
        (
            round(updates) <= 1 and settings.policy_delay > 1,
            ("policy_delay",),
            "a rollout has one critic update, and the policy is updated after every rollout",
        ),
    )


def _pilco(sitting: Any, settings: Any) -> Rules:
    return (
        (not settings.plans, ("plan_iterations", "caution"), "plans is 0"),
        (not settings.updates, ("step_size",), "updates is 0"),
        (sitting.discrete, ("vigour",), "the actions are discrete"),
        (settings.starts, ("start",), "the function `starts` draws the starts"),
    )


def _explore(sitting: Any, settings: Any) -> Rules:
    named = (settings.teacher or "none").lower() != "none"
    untaught = not (named or sitting.learner.teacher or sitting.objects.get("told"))
    return (
        (untaught, ("period", "imitations"), "there is no teacher"),
        (untaught and settings.method == "model", ("variation",), "there is no teacher"),
    )


def _chain(sitting: Any, settings: Any) -> Rules:
    only_goal = isinstance(sitting.judge.task, Pinball) and not settings.demonstrations
    return ((only_goal, ("goal_reward",), "Pinball terminates only at its goal"),)


_RULES = {"ppo": _ppo, "sac": _sac, "pilco": _pilco, "explore": _explore, "chain": _chain}
