"""What PPO and SAC share: the policy's stages, and gathering experience with it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from etude.core.columns import visible_columns
from etude.core.errors import TrainingError, UsageError
from etude.core.learner import Samples
from etude.core.materials import Materials
from etude.core.policy import Policy
from etude.core.seeds import episode_seeds, generator
from etude.core.settings import REPRESENTATIONS
from etude.core.shaping import shaped_reward
from etude.core.stages import KINDS, Stage, apply_stage, memory_size, needs_task, run_stages
from etude.core.task import Step, Task
from etude.core.trees import leaves, to_numpy
from etude.methods.rl.controls import controls_for
from etude.methods.rl.networks import Network, hidden_stages
from etude.methods.rl.normaliser import normaliser_of, pooled
from etude.methods.rl.projection import Projection
from etude.methods.rl.settings import AgentSettings
from etude.methods.rl.sight import Sight
from etude.methods.rl.teacher import Advice, Teacher
from etude.numerics.arrays import Array, Namespace, Weights
from etude.numerics.exploration import Drift, exploration_of
from etude.numerics.returns import running_sums
from etude.numerics.statistics import Moments

CLIP = 10.0
"""Normalised observations are held within this many standard deviations."""
MAX_BYTES = 16e9


class Experience(NamedTuple):
    """Where the copies of the task stand, and what has been seen so far."""

    rng: np.random.Generator
    observation: Array
    """As the agent's `Sight` shows it."""
    memory: Array
    totals: Array
    """A row each for the return, length, discounted reward learned from, and any shaped return."""
    seen: Moments
    """Of the critic's columns."""
    paid: Moments
    """Of the discounted return, whose spread is the unit of reward for learning."""
    steps: int
    episodes: int
    diverged: int
    sight_memory: Array | None = None
    noise: Array | None = None
    """The last step's, if it persists."""
    progress: float | None = None
    """The furthest yet, which a residual and an expert's advice follow. A run that is extended
    does not go back to imitating."""
    advice: Advice | None = None


class Rollout(NamedTuple):
    """(T, copies, ...), as in `Step`.

    Observations hold the critic's columns, not normalised. The reward is the one to learn from.
    """

    observation: Array
    sample: Array
    reached: Array
    reward: Array
    terminated: Array
    ended: Array
    valid: Array
    advice: Array | None = None
    """The commands that come nearest to an expert's actions."""


class Agent:
    """A policy network on a task. `squash` bounds actions by tanh and not by clipping."""

    def __init__(
        self,
        task: Task,
        settings: AgentSettings,
        materials: Materials,
        squash: bool,
        memory: int = 0,
        persistence: float = 0,
    ) -> None:
        self.task, self.settings, self.persistence = task, settings, persistence
        self.teacher = Teacher(materials.expert, task) if materials.expert else None
        self.controls = controls_for(task, squash, materials, settings)
        self.sight = Sight(task, settings.features == "derived")
        self.width = len(self.sight.names) + len(task.privileged)
        self.length = settings.rollout_length(task.copies)
        self.policy_columns = visible_columns(self.sight.names, settings.hide)
        everything = np.arange(self.width)
        self.critic_columns = everything if settings.critic_sees == "all" else self.policy_columns
        self.visible = np.flatnonzero(np.isin(self.critic_columns, self.policy_columns))
        """Where the policy's columns are among the critic's."""
        headlines = ("return", *["score"] * task.scored, *["shaped_return"] * settings.shaped)
        self.metrics = (*headlines, "length", "diverged")
        self.metrics += ("saturated",) * (settings.actions in REPRESENTATIONS)

        width = len(everything) + len(task.actions.names) + memory + max(settings.hidden, default=0)
        require_room(16 * width * task.copies * self.length, "A rollout", "envs or rollout")

        actions, kind, size = task.actions, str(settings.exploration), self.controls.size
        if actions.discrete:
            kind, size = "categorical", sum(actions.choices)
        elif kind == "gaussian" and squash:
            kind = "state-gaussian"
        several = actions.discrete and len(actions.names) > 1
        noise = {"exploration": kind} | ({"choices": actions.choices} if several else {})
        self.exploration = exploration_of(noise)
        rng, inputs = generator(settings.seed, "policy"), len(self.visible)
        narrow = materials.projection or settings.bottleneck
        projection = Projection(settings, materials.projection, task) if narrow else None
        stages, features = hidden_stages(
            rng, inputs, settings.hidden, settings.activation, memory, squash, projection
        )
        head = self.exploration.init(rng, features, size, settings.sd)
        head["bias"] += 0 if actions.discrete else self.controls.rest
        if (self.controls.spread != 1).any():
            if kind != "gaussian":
                raise UsageError(
                    "Lattice noise has no scale for each motor, so `like_torque` must name "
                    "both exploration and step-size, or neither."
                )
            head["log_sd"] += np.log(self.controls.spread)
        head |= projection.head if projection else {}
        stages.append(Stage("sample", "explore", noise, head))
        self.network = Network(stages, projection.frozen if projection else None)

    def begin(self) -> Experience:
        blank = Experience(
            generator(self.settings.seed, "experience"),
            *(None, None, None),
            Moments.empty(len(self.critic_columns)),
            Moments.empty(),
            *(0, 0, 0),
            progress=0.0 if self.settings.residual or self.teacher else None,
        )
        if self.persistence:
            head, copies = self.network.layout[-1].arrays, (self.task.copies,)
            blank = blank._replace(noise=self.exploration.noise(blank.rng, head, copies))
        return self.new_episodes(blank)

    def new_episodes(self, experience: Experience) -> Experience:
        n = self.task.copies
        seeds = episode_seeds(self.settings.seed, f"training from {experience.steps}", n)
        first = self.task.reset(seeds)
        observation, sight_memory = self.sight.begin(first)
        return experience._replace(
            advice=self.teacher.begin(first) if self.teacher else None,
            observation=observation,
            sight_memory=sight_memory,
            memory=np.zeros((n, memory_size(self.network.layout)), np.float32),
            totals=np.zeros((3 + self.settings.shaped, n)),
        )

    def normaliser(self, seen: Moments, columns: Any = slice(None)) -> Weights:
        whole = normaliser_of(seen, np.dtype(self.task.observations.dtype).type)
        return {name: x[columns] for name, x in whole.items()}

    def normalise(self, xp: Namespace, normaliser: Weights, observation: Array) -> Array:
        stage = _normalising(normaliser)
        return KINDS[stage.kind].apply(xp, stage, observation, None, None)[0]

    def policy(self, weights: Sequence[Weights], experience: Experience) -> Policy:
        """For the task as it was given, whatever training has made of it."""
        stages = (*self.sight.stages, *self.acting(weights, experience))
        return Policy.on(self.task, stages, self.settings.parameters)

    def acting(self, weights: Sequence[Weights], experience: Experience) -> list[Stage]:
        """The policy's stages from what the agent sees onwards."""
        stages = [
            _normalising(self.normaliser(experience.seen, self.visible)),
            *self.network.stages(to_numpy(weights)),
            *self.controls.stages(experience.progress),
        ]
        if self.settings.hide:
            stages.insert(0, Stage("visible", "select", {}, {"columns": self.policy_columns}))
        return stages

    def critic(
        self, network: Network, weights: Sequence[Weights], experience: Experience, extra: int = 0
    ) -> tuple[Stage, ...]:
        """A critic's stages, from a task's row and `extra` more columns to the reward's units."""
        columns = np.append(self.critic_columns, self.width + np.arange(extra))
        own = self.normaliser(experience.seen)
        normaliser = {
            "mean": np.pad(own["mean"], (0, extra)),
            "sd": np.pad(own["sd"], (0, extra), constant_values=1),
        }
        weights = to_numpy(weights)
        value = {name: x * reward_unit(experience.paid) for name, x in weights[-1].items()}
        select = Stage("visible", "select", {}, {"columns": columns})
        layers = network.stages([*weights[:-1], value])
        return (*self.sight.stages, select, _normalising(normaliser), *layers)

    def collect(
        self, weights: Sequence[Weights], before: Experience, progress: float
    ) -> tuple[Experience, Rollout, Samples]:
        """Explore for one rollout."""
        if before.progress is not None:
            before = before._replace(progress=max(before.progress, progress))
        stages, shown = self.acting(weights, before), len(self.sight.names)
        fed_back = needs_task(stages)
        advice, advised, applied = before.advice, [], []
        memory, sight_memory = before.memory, before.sight_memory
        led = round(self.settings.lead * self.task.copies) * self.settings.imitating(
            before.progress
        )
        drift = Drift(before.rng, self.persistence, before.noise)
        chance: Any = drift if self.persistence else before.rng
        observations, samples, rewards, steps = [before.observation], [], [], []
        for _ in range(self.length):
            outputs, memory = run_stages(np, stages, observations[-1][:, :shown], memory, chance)
            if led and advice:
                self._lead(outputs, advice, observations[-1][:, :shown], before, led)
            step = self.task.carry_out(stages, outputs, outputs["action"])
            applied.append(self.task.commands if fed_back else outputs["action"])
            if self.teacher and advice:
                advised.append(advice.action)
                advice = self.teacher.follow(advice, step.observation, step.ended)
            step, sight_memory = self.sight.follow(step, sight_memory)
            rewards.append(
                shaped_reward(self.task, self.task.applied if fed_back else applied[-1], step)
            )
            if memory.size:
                memory[step.ended] = 0
            observations.append(step.observation)
            samples.append(outputs["sample"])
            steps.append(step)
        all_ = Step(*map(np.array, zip(*steps, strict=True)))
        rollout = Rollout(
            np.array(observations[:-1]).take(self.critic_columns, -1),
            np.array(samples),
            all_.reached.take(self.critic_columns, -1),
            *(np.array(rewards), all_.terminated, all_.ended, all_.valid),
        )
        if advised:
            seen = np.concatenate(observations[:-1])[:, :shown]
            commands = self.controls.commands(np.concatenate(advised), seen, before.progress)
            rollout = rollout._replace(advice=commands.reshape(rollout.sample.shape).astype("f"))
        after, measured = self._account(before._replace(advice=advice), rollout, all_)
        if "saturated" in self.metrics:
            measured["saturated"] = np.abs(self.task.actions.scaled(np.array(applied))) > 1 - 1e-5
        after = after._replace(
            observation=observations[-1], memory=memory, sight_memory=sight_memory, noise=drift.last
        )
        return after, rollout, measured

    def _lead(
        self, outputs: dict[str, Array], advice: Advice, seen: Array, before: Experience, led: int
    ) -> None:
        """In the first copies, the expert's command, with noise, takes the novice's place."""
        sample = self.controls.commands(advice.action, seen, before.progress)
        if not self.task.actions.discrete:
            sample = sample + self.settings.sd * before.rng.standard_normal(sample.shape)
            sample = np.arctanh(sample.clip(-0.999, 0.999)) if self.controls.squash else sample
        x = outputs["sample"]
        x[:led] = sample[:led]
        for stage in self.controls.stages(before.progress):
            x = outputs[stage.name] = apply_stage(
                stage, (seen, x) if KINDS[stage.kind].observes else x
            )

    def _account(
        self, before: Experience, rollout: Rollout, steps: Step
    ) -> tuple[Experience, Samples]:
        rows = len(before.totals)
        sums, totals = running_sums(
            np.stack([steps.reward, steps.valid, rollout.reward, rollout.reward][:rows], 1),
            steps.ended,
            before.totals,
            np.array([[1.0], [1.0], [self.settings.gamma], [1.0]])[:rows],
        )
        finished = steps.ended & steps.valid
        measured = {
            "return": sums[:, 0][finished],
            "shaped_return": sums[:, -1][finished],
            "score": steps.score[finished],
            "length": sums[:, 1][finished],
            "diverged": steps.diverged[finished | steps.diverged],
        }
        after = before._replace(
            totals=totals,
            seen=pooled(before.seen, rollout.observation[steps.valid]),
            paid=before.paid.add(sums[:, 2][steps.valid]),
            steps=before.steps + steps.reward.size,
            episodes=before.episodes + int(finished.sum()),
            diverged=before.diverged + int(steps.diverged.sum()),
        )
        if after.diverged > max(100, after.episodes):
            raise TrainingError(
                f"The simulation diverged in {after.diverged} of {after.diverged + after.episodes} "
                f"episodes by step {after.steps:,}. None of those steps was learned from. Make the "
                "model stable: a shorter time step, softer gains or narrower action bounds."
            )
        return after, {name: measured[name] for name in self.metrics if name in measured}


def reward_unit(paid: Moments) -> float:
    """The spread of discounted returns; or their size, while they have all been much the same."""
    return float(np.sqrt(paid.variance + 1e-4 * paid.mean**2)) or 1.0


def require_room(size: int, what: str, settings: str) -> None:
    if size > MAX_BYTES:
        raise UsageError(
            f"{what} would take about {size / 1e9:,.0f} GB of memory, and the limit is "
            f"{MAX_BYTES / 1e9:.0f}. Lower {settings}."
        )


def require_finite(networks: dict[str, Any], steps: int) -> None:
    for name, array in leaves(networks).items():
        if not np.isfinite(np.asarray(array)).all():
            raise TrainingError(
                f"The update at step {steps:,} made {name} non-finite, and was not kept. The last "
                "checkpoint is intact. Lower learning_rate, or check the scale of the rewards."
            )


def _normalising(normaliser: Weights) -> Stage:
    return Stage("normalised", "normalise", {"clip": CLIP}, normaliser)
