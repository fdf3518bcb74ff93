"""A snapshot of a PPO run held still, so that its losses can be measured on fresh experience."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import jax
import numpy as np

from etude.core.materials import Materials
from etude.core.policy import Policy
from etude.core.stages import Stage
from etude.core.task import Task
from etude.methods.rl.agent import reward_unit
from etude.methods.rl.normaliser import moments_of
from etude.methods.rl.ppo import PPO, Sequences, as_sequences
from etude.methods.rl.settings import PPOSettings
from etude.numerics.arrays import Array

VALUE_WEIGHT = 0.5
"""Of the value loss in the total, as in Stable-Baselines3. etude's PPO never adds the two."""
BLOCKS = 4
"""Independent blocks of experience that are gathered side by side."""
_FOR_GOOD = 10**15


class Block(NamedTuple):
    """Whole episodes of some copies, as sequences: (span, sequences, ...)."""

    policy: Sequences
    value: Sequences


def block_shape(settings: PPOSettings, horizon: int | None, samples: int) -> tuple[int, int]:
    """Copies and steps for a block of about that many samples, in which every phase of an
    episode has its share."""
    episode = min(settings.cut_episodes or horizon or 1000, horizon or 1000, 1000)
    copies = max(1, min(settings.envs, round(samples / episode)))
    steps = episode * max(1, round(samples / copies / episode))
    return copies, math.ceil(steps / settings.span) * settings.span


class Frozen:
    """The task must have `BLOCKS` times the copies of a block."""

    def __init__(
        self, task: Task, settings: PPOSettings, materials: Materials, steps: int, threads: int
    ) -> None:
        settings = replace(settings, envs=task.copies, rollout=steps, expert=None)
        self.ppo = PPO(task, settings, materials._replace(expert=None), threads)
        self.block_samples = task.copies // BLOCKS * steps

    def load(self, policy: Policy, critic: tuple[Stage, ...], progress: float) -> None:
        ppo, state = self.ppo, self.ppo.init()
        own, judged = ({stage.name: stage.arrays for stage in x} for x in (policy.stages, critic))
        seen = moments_of(judged["normalised"], _FOR_GOOD)
        self.weights: dict[str, Any] = {"policy": [own[x.name] for x in ppo.agent.network.layout]}
        self.progress, experience = progress, state.experience._replace(seen=seen)
        # A snapshot's critic gives values in the reward's own units, and does not say in what
        # unit it learned them.
        experience = ppo.agent.collect(self.weights["policy"], experience, progress)[0]
        unit, layers = (
            reward_unit(experience.paid),
            [judged[x.name] for x in ppo.critic_network.layout],
        )
        self.weights["value"] = [*layers[:-1], {k: x / unit for k, x in layers[-1].items()}]
        self.gains = ppo.agent.controls.gains(progress)
        self.state = state._replace(
            policy=state.policy._replace(weights=self.weights["policy"]),
            critic=state.critic._replace(weights=self.weights["value"]),
            experience=experience._replace(paid=experience.paid._replace(rows=_FOR_GOOD)),
        )

    def gather(self) -> list[Block]:
        """From new episodes, so that no two blocks share anything but the policy."""
        lesson = self.ppo.experience(self.ppo.restart_episodes(self.state), self.progress)
        self.state = self.state._replace(experience=lesson.after)
        shares = np.split(np.arange(self.ppo.agent.task.copies), BLOCKS)
        return [
            Block(*(as_sequences(_copies(x, share)) for x in (lesson.policy, lesson.critic)))
            for share in shares
        ]

    def loss(self, which: str, weights: Any, data: Sequences, gains: Array) -> Array:
        """The policy's or the critic's, as PPO minimises it."""
        if which == "policy":
            return self.ppo.policy_loss(weights, data, gains, 0.0)[0]
        return self.ppo.critic_loss(weights, data)[0]


def _copies(data: Sequences, share: Array) -> Sequences:
    return jax.tree.map(lambda x: x[:, share], data)
