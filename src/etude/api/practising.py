"""Practice: a sitting of PPO or SAC."""

import dataclasses
from contextlib import ExitStack
from functools import partial
from typing import Any

from etude.api.materials import with_controller
from etude.api.sitting import Sitting
from etude.bodies.catalogue import is_batched, make_player, make_task
from etude.core.coach import Coach
from etude.core.curriculum import Curriculum
from etude.core.driver import Driver
from etude.core.errors import UsageError
from etude.core.judge import Judge
from etude.core.run import Run
from etude.core.seeds import generator
from etude.core.task import Task
from etude.core.time_feature import with_own_clock
from etude.reports.progress import Progress


class Practice(Sitting):
    judge: Judge

    def set_up(self, stack: ExitStack) -> None:
        settings, threads = self.plan.settings, self.threads
        if (settings.workers or 0) >= threads:
            raise UsageError(
                f"{settings.workers} workers and this process need more than the {threads} "
                "threads there are. Lower workers, or leave it unset."
            )
        task, other = map(self.tasks.enter_context, self._pair())
        other.set_parameters(settings.parameters)
        self.task, self.alone_because = task, getattr(task, "alone_because", "")
        if self.given.get("envs", task.copies) != task.copies and not self.alone_because:
            raise UsageError(f"The vector environment has {task.copies} copies; leave envs unset.")
        self.discrete = task.actions.discrete
        self.plan.refuse_idle(self.given, self.discrete)
        self.curriculum = Curriculum(settings, task)
        if settings.archive:
            task.use_archive(settings.archive, generator(settings.seed, "archive"))
        task.practise(settings.practice > 0)
        episodes = settings.eval_episodes, settings.test_episodes
        self.judge = Judge(other, settings.seed, *episodes, settings.eval_noise)
        self.materials, tuned = with_controller(self.materials, other, settings)
        self.plan = self.plan._replace(settings=dataclasses.replace(tuned, envs=task.copies))
        self.learner = _learners()[self.plan.algo](task, settings, self.materials, threads)

    def _pair(self) -> tuple[Task, Task]:
        """Return a task to train on and one to evaluate on, which may share an environment."""
        source, settings, threads = self.source, self.plan.settings, self.threads
        make = partial(
            make_task, source, threads=threads, workers=settings.workers, cut=settings.cut_episodes
        )
        make_judge = partial(make_player, source, settings.eval_episodes, {}, threads)
        if is_batched(source):
            return make(settings.envs), make_judge()
        from etude.bodies.gym_factory import with_judge

        return with_judge(make, settings.envs, make_judge)

    def driver(self, run: Run) -> Driver:
        return Coach(
            run, self.plan.settings, self.learner, self.judge, self.started, self.curriculum
        )

    def learn(self, driver: Driver, progress: Progress, until: float) -> bool:
        if self.alone_because:
            progress.say(f"Using one instance of {self.plan.task}. {self.alone_because}")
        if self.resumed_from and self.task.save() is None:
            progress.say(f"{self.plan.task} cannot be saved, so its episodes start afresh.")
        return super().learn(driver, progress, until)

    def account(self, run: Run, driver: Driver) -> dict[str, Any]:
        settings, task, expert = self.plan.settings, self.task, self.materials.expert
        return {
            "resumes_exactly": task.save() is not None,
            "practice_physics": task.practice_physics if settings.practice else None,
            "privileged_critic": settings.critic_sees == "all"
            and bool(settings.hide or task.privileged),
            "derived_features": bool(task.features) and settings.features == "derived",
            **({"expert": self.judge.test(with_own_clock(expert, task))} if expert else {}),
        }


def _learners() -> dict[str, type]:
    from etude.methods.compute import configure_jax
    from etude.methods.rl.ppo import PPO
    from etude.methods.rl.sac import SAC

    configure_jax()
    return {"ppo": PPO, "sac": SAC}
