"""Playing a policy that was trained with the RL Zoo's time feature on a task that has none."""

from dataclasses import replace

from etude.core.policy import Policy
from etude.core.stages import Stage
from etude.core.task import Task

TIME_FEATURE = "time_feature"
"""The name of the observation that falls from 1 to 0 over the time limit, in an imported policy."""
_HORIZON_IF_UNKNOWN = 1000
"""As in sb3-contrib's TimeFeatureWrapper."""


def with_own_clock(policy: Policy, task: Task) -> Policy:
    """Return a policy that counts the time itself, if that is all the task's observations lack.

    Any other policy is returned as it is.
    """
    seen = policy.observations
    if TIME_FEATURE not in seen.names:
        return policy
    without = tuple(
        replace(x, shape=(x.width - 1,)) if x.path in ((), ("observation",)) else x
        for x in seen.parts
    )
    if without != task.observations.parts:
        return policy
    place, horizon = seen.names.index(TIME_FEATURE), task.horizon or _HORIZON_IF_UNKNOWN
    clock = Stage("timed", "countdown", {"place": place, "horizon": horizon}, {})
    return replace(policy, observations=task.observations, stages=(clock, *policy.stages))
