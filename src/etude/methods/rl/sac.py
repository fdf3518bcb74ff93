"""Soft actor-critic (Haarnoja et al. 2018) with layer norm and n-step returns.

Many copies of the task step between rounds of updates. Within a round the critics and the
policy each learn against the others as they stood at its start, so they learn side by side.
"""

import math
from functools import partial, reduce
from typing import Any, Literal, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from etude.core.errors import UsageError
from etude.core.learner import Samples
from etude.core.materials import Materials
from etude.core.policy import Policy
from etude.core.ring import Ring
from etude.core.seeds import generator
from etude.core.stages import Stage
from etude.core.task import Task
from etude.core.trees import Loose, to_numpy
from etude.methods.compute import together
from etude.methods.rl.agent import (
    Agent,
    Experience,
    Rollout,
    require_finite,
    require_room,
    reward_unit,
)
from etude.methods.rl.networks import Adam, Network, Trained, hidden_stages, value_stage, weights_of
from etude.methods.rl.normaliser import in_frame, normaliser_in
from etude.methods.rl.settings import WIDEST_SD, SACSettings
from etude.numerics.arrays import Array
from etude.numerics.exploration import log_tanh_slope
from etude.numerics.returns import n_step_returns


class State(NamedTuple):
    policy: Trained
    """Weights are {"network": ..., "log_temperature": ...}."""
    critics: list[Trained]
    targets: list[Any]
    replay: Ring
    """Its rows have the `columns` below; the reward is over n steps."""
    tail: Rollout
    """The last n - 1 steps, whose returns are not complete yet."""
    experience: Experience
    average: Any
    """The policy network's weights, averaged over recent rounds; None without `averaging`."""
    frame: Loose
    """The `mean` and `sd` by which float64 observations are scaled to fit the float32 replay: those
    of the first rollout. It is empty if the replay holds observations as they are."""


class Round(NamedTuple):
    """What holds throughout a round of updates."""

    normaliser: Any
    gains: Array
    unit: Array
    """Of reward."""
    target_entropy: Array
    heed: Array


class SAC:
    def __init__(
        self, task: Task, settings: SACSettings, materials: Materials, threads: int = 1
    ) -> None:
        if task.actions.discrete:
            raise UsageError(
                f'SAC needs Box actions, and those of {task.name} are discrete. Use algo "ppo".'
            )
        self.settings, self.threads = settings, threads
        self.agent = Agent(task, settings, materials, squash=True, persistence=settings.persistence)
        self.seen, self.actions = len(self.agent.critic_columns), self.agent.controls.size
        self.critic_network = Network(self._new_critic(0))
        self.adam = Adam()
        self.updates = max(1, round(settings.updates * self.agent.length * task.copies))
        self.row_width = 2 * self.seen + self.actions * (1 + bool(materials.expert)) + 2
        require_room(4 * self.row_width * settings.buffer, "The replay buffer", "buffer")
        drawn = self.updates * settings.minibatch
        require_room(16 * self.row_width * drawn, "A round's samples", "updates or rollout")
        self.metrics = (*self.agent.metrics, "entropy", "temperature", "value", "value_loss")
        self.metrics += ("imitation_loss",) * bool(materials.expert)
        self._bootstrap = jax.jit(self.bootstrap)
        self._fit_critic = jax.jit(self.fit_critic)
        self._fit_policy = jax.jit(self.fit_policy, static_argnames="lesson")

    def init(self) -> State:
        policy = {
            "network": weights_of(self.agent.network.layout),
            "log_temperature": np.array(math.log(self.settings.temperature), np.float32),
        }
        critics = [weights_of(self._new_critic(i)) for i in range(self.settings.critics)]
        return State(
            self.adam.init(policy),
            [self.adam.init(weights) for weights in critics],
            critics,
            Ring(self.settings.buffer, self.row_width),
            self._blank_steps(self.settings.n_step - 1),
            self.agent.begin(),
            policy["network"] if self.settings.averaging else None,
            Loose(),
        )

    def step(self, state: State, progress: float) -> tuple[State, Samples]:
        experience, rollout, measured = self.agent.collect(
            state.policy.weights["network"], state.experience, progress
        )
        steps = jax.tree.map(lambda *parts: np.concatenate(parts), state.tail, rollout)
        if steps.observation.dtype == np.float64 and not state.replay.appended:
            state = state._replace(frame=Loose(self.agent.normaliser(experience.seen)))
        before, after = (in_frame(state.frame, x) for x in (steps.observation, steps.reached))
        framed = steps._replace(observation=before, reached=after)
        state.replay.append(
            self.transitions(framed, self.agent.controls.gains(experience.progress))
        )
        tail = jax.tree.map(lambda x: x[self.agent.length :], steps)
        state = state._replace(tail=tail, experience=experience)
        if experience.steps < self.settings.first_update or not len(state.replay):
            return state, measured
        state, health = self.learn(state, progress)
        return state, measured | health

    def transitions(self, steps: Rollout, gains: Array) -> Array:
        """Replay rows for all but the last n - 1 steps."""
        reward, last, discount = n_step_returns(
            *(steps.reward, steps.terminated, steps.ended, steps.valid),
            self.settings.gamma,
            self.settings.n_step,
        )
        whole = slice(len(reward))
        columns = [steps.observation[whole], gains * np.tanh(steps.sample[whole])]
        columns += [reward[..., None], discount[..., None]]
        columns.append(np.take_along_axis(steps.reached, last[..., None], 0))
        if steps.advice is not None:
            columns.append(steps.advice[whole])
        return np.concatenate(columns, -1, dtype=np.float32)[steps.valid[whole]]

    def learn(self, state: State, progress: float) -> tuple[State, Samples]:
        """One round of updates."""
        experience, policy, settings = state.experience, state.policy, self.settings
        size, rate = settings.minibatch, np.float32(settings.rate(progress))
        rows = state.replay.sample(experience.rng, (self.updates, size))
        fewer = math.ceil(self.updates / settings.policy_delay)
        head = policy.weights["network"][-1]
        noise = self.agent.exploration.noise(experience.rng, head, (fewer + self.updates, size))
        unit, heed = reward_unit(experience.paid), settings.heed(experience.progress)
        now = Round(
            normaliser_in(state.frame, self.agent.normaliser(experience.seen)),
            self.agent.controls.gains(experience.progress),
            *np.array([unit, self.target_entropy(experience.progress), heed], np.float32),
        )
        weights = [critic.weights for critic in state.critics]
        lesson = "imitate" if settings.imitating(experience.progress) else "heed" if heed else None
        batches = (rows, noise[fewer:]) if lesson == "imitate" else (rows[:fewer], noise[:fewer])
        fit_policy = partial(self._fit_policy, policy, weights, *batches, now, rate, lesson=lesson)

        def bootstrap(part: slice = slice(None)) -> tuple[Array, Array]:
            batches = rows[:, part], noise[fewer:, part]
            return self._bootstrap(policy.weights, state.targets, *batches, now)

        def fit_critic(i: int) -> tuple[Trained, Any, Array]:
            return self._fit_critic(state.critics[i], state.targets[i], *lessons, rate)

        # Either way, the work falls into pairs of about equal length.
        if len(weights) == 2:
            (next_policy, health), lessons = together(self.threads, fit_policy, bootstrap)
            fits = [*together(self.threads, partial(fit_critic, 0), partial(fit_critic, 1))]
        else:
            halves = (partial(bootstrap, x) for x in (slice(size // 2), slice(size // 2, None)))
            lessons = tuple(
                np.concatenate(x, 1) for x in zip(*together(self.threads, *halves), strict=True)
            )
            (next_policy, health), *fits = together(
                self.threads, fit_policy, partial(fit_critic, 0)
            )
        critics, targets, losses = map(list, zip(*fits, strict=True))
        require_finite({"policy": next_policy.weights, "critics": targets}, experience.steps)
        health = to_numpy(health | {"value_loss": losses[0]})
        if "value" in health:
            health["value"] = health["value"] * unit
        state = state._replace(policy=next_policy, critics=critics, targets=targets)
        return state._replace(average=self.averaged(state)), health

    def target_entropy(self, progress: float | None) -> float:
        """`target_sd` is of commands, so an output with a small gain may vary all it can."""
        gains = np.maximum(self.agent.controls.gains(progress), 1e-6, dtype=float)
        sds = np.minimum(self.settings.target_sd / gains, WIDEST_SD)
        return float(np.log(sds * (2 * math.pi * math.e) ** 0.5).sum())

    def averaged(self, state: State) -> Any:
        """A single round can make or break a fine skill. An average of many does not swing so."""
        if state.average is None:
            return None
        span = min(self.settings.averaging, state.experience.steps / 10)
        share = min(1.0, self.agent.length * self.agent.task.copies / span)
        latest = to_numpy(state.policy.weights["network"])
        return jax.tree.map(lambda old, new: old + share * (new - old), state.average, latest)

    def act(self, weights: Any, observation: Array, noise: Array) -> tuple[Array, Array]:
        """An action in (-1, 1) and its log-probability, differentiable through the sample."""
        exploration = self.agent.exploration
        features = self.agent.network(weights[:-1], observation[..., self.agent.visible])
        sample = exploration.sample(jnp, weights[-1], features, noise)
        log_prob = exploration.log_prob(weights[-1], features, sample)
        return jnp.tanh(sample), log_prob - log_tanh_slope(jnp, sample).sum(-1)

    def value(self, critics: list[Any], observation: Array, action: Array) -> Array:
        """The lowest of the critics' estimates."""
        inputs = jnp.concatenate([observation, action], -1)
        return reduce(jnp.minimum, (self.critic_network(w, inputs)[..., 0] for w in critics))

    def columns(self, rows: Array) -> list[Array]:
        """The observation, command, reward, discount, observation reached and any advice."""
        return jnp.split(rows, np.cumsum([self.seen, self.actions, 1, 1, self.seen]), -1)

    def bootstrap(
        self, policy: Any, targets: list[Any], rows: Array, noise: Array, now: Round
    ) -> tuple[Array, Array]:
        """The critics' inputs for a round's rows, and the values that they should give."""

        def minibatch(given: tuple[Array, Array]) -> tuple[Array, Array]:
            observation, action, reward, discount, reached, _ = self.columns(given[0])
            observation = self.agent.normalise(jnp, now.normaliser, observation)
            reached = self.agent.normalise(jnp, now.normaliser, reached)
            next_action, log_prob = self.act(policy["network"], reached, given[1])
            bonus = -jnp.exp(policy["log_temperature"]) * log_prob
            future = self.value(targets, reached, now.gains * next_action) + bonus
            inputs = jnp.concatenate([observation, action], -1)
            return inputs, reward[:, 0] / now.unit + discount[:, 0] * future

        return jax.lax.map(minibatch, (rows, noise))

    def fit_critic(
        self, critic: Trained, target: Any, inputs: Array, values: Array, rate: Array
    ) -> tuple[Trained, Any, Array]:
        def loss(weights: Any, inputs: Array, values: Array) -> Array:
            return ((self.critic_network(weights, inputs)[:, 0] - values) ** 2).mean()

        def update(critic: Trained, batch: tuple[Array, Array]) -> tuple[Trained, Array]:
            error, gradient = jax.value_and_grad(loss)(critic.weights, *batch)
            return self.adam.step(critic, gradient, rate), error

        critic, errors = jax.lax.scan(update, critic, (inputs, values))
        pull = 1 - (1 - self.settings.tau) ** self.updates
        return critic, jax.tree.map(lambda t, w: t + pull * (w - t), target, critic.weights), errors

    def fit_policy(
        self,
        policy: Trained,
        critics: list[Any],
        rows: Array,
        noise: Array,
        now: Round,
        rate: Array,
        lesson: Literal["imitate", "heed"] | None,
    ) -> tuple[Trained, Samples]:
        def loss(weights: Any, observation: Array, advice: Array, noise: Array) -> Any:
            network = self.agent.network.held(weights["network"])
            action, log_prob = self.act(network, observation, noise)
            entropy, temperature = -log_prob.mean(), jnp.exp(weights["log_temperature"])
            health = {"entropy": entropy, "temperature": temperature}
            excess = jax.lax.stop_gradient(entropy) - now.target_entropy
            total = weights["log_temperature"] * excess
            total -= jax.lax.stop_gradient(temperature) * entropy
            if lesson != "imitate":
                values = self.value(critics, observation, now.gains * action)
                health["value"] = values.mean()
                total -= health["value"]
            if lesson:
                # tanh reaches the bounds only where it no longer answers to learning or to noise.
                advice = jnp.clip(advice, -0.95 * now.gains, 0.95 * now.gains)
                health["imitation_loss"] = ((now.gains * action - advice) ** 2).mean()
                total += now.heed * health["imitation_loss"]
            return total, health

        def update(policy: Trained, batch: tuple[Array, ...]) -> tuple[Trained, Samples]:
            gradient, health = jax.grad(loss, has_aux=True)(policy.weights, *batch)
            return self.adam.step(policy, gradient, rate), health

        observations, *_, advice = self.columns(rows)
        observations = self.agent.normalise(jnp, now.normaliser, observations)
        return jax.lax.scan(update, policy, (observations, advice, noise))

    def spent(self, state: State) -> int:
        return state.experience.steps

    def restart_episodes(self, state: State) -> State:
        tail = state.tail._replace(ended=state.tail.ended.copy())
        tail.ended[-1:] = True
        return state._replace(tail=tail, experience=self.agent.new_episodes(state.experience))

    def policy(self, state: State) -> Policy:
        weights = state.average or state.policy.weights["network"]
        return self.agent.policy(weights, state.experience)

    def critic(self, state: State) -> tuple[Stage, ...]:
        """The first critic: from an observation, then an action in (-1, 1), to their value."""
        weights = state.critics[0].weights
        return self.agent.critic(self.critic_network, weights, state.experience, self.actions)

    def _new_critic(self, index: int) -> list[Stage]:
        settings, inputs = self.settings, self.seen + self.actions
        rng = generator(settings.seed, f"critic {index}")
        stages, features = hidden_stages(
            rng, inputs, settings.critic_hidden, settings.activation, normed=True
        )
        return [*stages, value_stage(rng, features)]

    def _blank_steps(self, count: int) -> Rollout:
        shape = (count, self.agent.task.copies)
        seen, sample = (np.zeros((*shape, n), np.float32) for n in (self.seen, self.actions))
        no = np.zeros(shape, bool)
        advice = sample if self.agent.teacher else None
        return Rollout(seen, sample, seen, np.zeros(shape), no, ~no, no, advice)
