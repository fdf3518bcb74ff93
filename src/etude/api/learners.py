"""The table of learners."""

from etude.api.configuration import Plan
from etude.core.learner import Learner
from etude.core.materials import Materials
from etude.core.task import Task


def make_learner(plan: Plan, task: Task, materials: Materials, threads: int) -> Learner:
    from etude.methods.rl.compute import cache_compiled_code
    from etude.methods.rl.ppo import PPO
    from etude.methods.rl.sac import SAC

    cache_compiled_code()
    learners: dict[str, type] = {"ppo": PPO, "sac": SAC}
    return learners[plan.algo](task, plan.settings, materials, threads)
