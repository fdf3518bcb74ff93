"""Proximal policy optimisation (Schulman et al. 2017), feed-forward or recurrent.

A rollout is cut into sequences of fixed length, one step long for a feed-forward network, and
minibatches are drawn from those. The policy and the critic share nothing, so they learn side by
side.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np

from etude.core.learner import Samples
from etude.core.materials import Materials
from etude.core.policy import Policy
from etude.core.seeds import generator
from etude.core.stages import Stage, run_stages
from etude.core.task import Task
from etude.core.trees import to_numpy
from etude.methods.compute import together
from etude.methods.rl.agent import Agent, Experience, require_finite, reward_unit
from etude.methods.rl.networks import Adam, Network, Trained, hidden_stages, value_stage, weights_of
from etude.methods.rl.settings import PPOSettings
from etude.numerics.arrays import Array
from etude.numerics.returns import advantages


class State(NamedTuple):
    policy: Trained
    critic: Trained
    critic_memory: Array
    experience: Experience


class Sequences(NamedTuple):
    """What one network learns from: (T, copies, ...) for a rollout, (T, B, ...) in a minibatch."""

    inputs: Array
    memory: Array
    """What the network remembered as each sequence began: (T / span, copies, size)."""
    ended: Array
    valid: Array
    targets: tuple[Array, ...]


class Lesson(NamedTuple):
    """A rollout, made ready to learn from."""

    policy: Sequences
    critic: Sequences
    after: Experience
    critic_memory: Array
    measured: Samples


def as_sequences(data: Sequences) -> Sequences:
    """From (T, copies, ...) to (span, sequences, ...)."""
    rows = len(data.memory)

    def cut(x: Array) -> Array:
        x = x.reshape(rows, len(x) // rows, *x.shape[1:]).swapaxes(0, 1)
        return x.reshape(len(x), rows * x.shape[2], *x.shape[3:])

    return jax.tree.map(cut, data)


class PPO:
    def __init__(
        self, task: Task, settings: PPOSettings, materials: Materials, threads: int = 1
    ) -> None:
        self.settings, self.threads = settings, threads
        memory = settings.memory if settings.net == "lstm" else 0
        self.agent = Agent(task, settings, materials, squash=False, memory=memory)
        rng, inputs = generator(settings.seed, "critic"), len(self.agent.critic_columns)
        stages, features = hidden_stages(
            rng, inputs, settings.critic_hidden, settings.activation, memory
        )
        self.critic_network = Network([*stages, value_stage(rng, features)])
        self.adam = Adam(settings.max_grad_norm)
        health = ("kl", "clipped", "entropy", "value_loss", "explained_variance")
        self.metrics = (*self.agent.metrics, *health, *["imitation_loss"] * bool(materials.expert))
        self._replay_policy = jax.jit(self.replay_policy)
        self._replay_critic = jax.jit(self.critic_network.unroll)
        self._fit_policy = jax.jit(partial(self.fit, self.policy_loss))
        self._fit_critic = jax.jit(partial(self.fit, self.critic_loss))

    def init(self) -> State:
        return State(
            self.adam.init(weights_of(self.agent.network.layout)),
            self.adam.init(weights_of(self.critic_network.layout)),
            np.zeros((self.agent.task.copies, self.critic_network.memory_size), np.float32),
            self.agent.begin(),
        )

    def step(self, state: State, progress: float) -> tuple[State, Samples]:
        lesson, settings = self.experience(state, progress), self.settings
        after = lesson.after
        advised = (
            self.agent.controls.gains(after.progress),
            np.float32(settings.heed(after.progress)),
        )
        order, rate = self.minibatches(after.rng), np.float32(settings.rate(progress))
        (policy, policy_health), (critic, critic_health) = together(
            self.threads,
            lambda: self._fit_policy(state.policy, lesson.policy, order, rate, *advised),
            lambda: self._fit_critic(state.critic, lesson.critic, order, rate),
        )
        require_finite({"policy": policy.weights, "critic": critic.weights}, after.steps)
        next_state = State(policy, critic, lesson.critic_memory, after)
        return next_state, lesson.measured | to_numpy(policy_health | critic_health)

    def experience(self, state: State, progress: float) -> Lesson:
        """Gather a rollout, and work out its advantages and values."""
        agent, settings, before = self.agent, self.settings, state.experience
        after, rollout, measured = agent.collect(state.policy.weights, before, progress)
        _, sample, _, reward, terminated, ended, valid, advice = rollout

        # Learn on the inputs that the policy acted on. The first rollout had no statistics to go
        # by, but a novice's actions hardly depend on its inputs.
        normaliser = agent.normaliser(before.seen if before.seen.rows else after.seen)
        inputs = agent.normalise(np, normaliser, rollout.observation)
        visible = inputs.take(agent.visible, -1)
        (log_prob, policy_left), (value, critic_left) = to_numpy(
            together(
                self.threads,
                lambda: self._replay_policy(
                    state.policy.weights, visible, before.memory, ended, sample
                ),
                lambda: self._replay_critic(
                    state.critic.weights, inputs, state.critic_memory, ended
                ),
            )
        )
        memory = self.memories(before.memory, policy_left, ended)
        critic_memory = self.memories(state.critic_memory, critic_left, ended)

        # Where the next step does not begin at the state reached, that state is valued by itself,
        # with the memory from before any reset.
        value, apart = value[..., 0], ended.copy()
        apart[-1], next_value = True, np.roll(value, -1, 0)
        reached = agent.normalise(np, normaliser, rollout.reached[apart])
        critic_stages = self.critic_network.stages(to_numpy(state.critic.weights))
        next_value[apart] = run_stages(np, critic_stages, reached, critic_left[apart])[0]["value"][
            :, 0
        ]

        advantage = advantages(
            reward / reward_unit(after.paid),
            *(value, next_value, terminated, ended, valid),
            settings.gamma,
            settings.gae_lambda,
        ).astype(np.float32)
        target = value + advantage
        if valid.any():
            unexplained = advantage[valid].var() / (target[valid].var() + 1e-8)
            measured["explained_variance"] = 1 - unexplained
            advantage = (advantage - advantage[valid].mean()) / (advantage[valid].std() + 1e-8)

        targets = (sample, log_prob, advantage * (not settings.imitating(after.progress)), advice)
        for_policy = Sequences(visible, memory[:-1], ended, valid, targets)
        for_critic = Sequences(inputs, critic_memory[:-1], ended, valid, (target,))
        return Lesson(for_policy, for_critic, after, critic_memory[-1], measured)

    def minibatches(self, rng: np.random.Generator) -> Array:
        """(gradient steps, sequences in each). Sequences that do not fill one sit an epoch out."""
        settings = self.settings
        count = self.agent.length // settings.span * self.agent.task.copies
        size = min(settings.minibatch // settings.span, count)
        epochs = [rng.permutation(count)[: count - count % size] for _ in range(settings.epochs)]
        return np.array(epochs, np.int32).reshape(-1, size)

    def replay_policy(
        self, weights: Any, inputs: Array, memory: Array, ended: Array, sample: Array
    ) -> tuple[Array, Array]:
        """Each sample's log-probability, and the memory that each step left."""
        features, left = self.agent.network.unroll(weights[:-1], inputs, memory, ended)
        return self.agent.exploration.log_prob(weights[-1], features, sample), left

    def memories(self, first: Array, left: Array, ended: Array) -> Array:
        """The memory at the start of each sequence, and after the last."""
        ends = slice(self.settings.span - 1, None, self.settings.span)
        return np.concatenate([first[None], left[ends] * ~ended[ends, :, None]])

    def policy_loss(
        self, weights: Any, batch: Sequences, gains: Array, heed: Array
    ) -> tuple[Array, Samples]:
        sample, old_log_prob, advantage, advice = batch.targets
        exploration, clip = self.agent.exploration, self.settings.clip
        weights = self.agent.network.held(weights)
        features, _ = self.agent.network.unroll(
            weights[:-1], batch.inputs, batch.memory[0], batch.ended
        )
        log_ratio = exploration.log_prob(weights[-1], features, sample) - old_log_prob
        ratio = jnp.exp(jnp.minimum(log_ratio, 20.0))
        gain = jnp.minimum(ratio * advantage, jnp.clip(ratio, 1 - clip, 1 + clip) * advantage)
        entropy = exploration.entropy(weights[-1], features)
        health = {
            "kl": (ratio - 1 - log_ratio).mean(),
            "clipped": (jnp.abs(ratio - 1) > clip).mean(),
            "entropy": entropy.mean(),
        }
        if advice is not None:
            misses = self.misses(weights[-1], features, advice, gains)
            gain, health["imitation_loss"] = gain - heed * misses, misses.mean()
        return -(batch.valid * (gain + self.settings.entropy_bonus * entropy)).mean(), health

    def misses(self, head: Any, features: Array, advice: Array, gains: Array) -> Array:
        """How far the policy's best guess is from the expert's."""
        if self.agent.task.actions.discrete:
            return -self.agent.exploration.log_prob(head, features, advice)
        error = gains * self.agent.exploration.mode(jnp, head, features) - advice
        beyond = (jnp.abs(advice) >= gains) & (error * advice > 0)  # it is clipped to the advice
        return jnp.where(beyond, 0, error**2).mean(-1)

    def critic_loss(self, weights: Any, batch: Sequences) -> tuple[Array, Samples]:
        value, _ = self.critic_network.unroll(weights, batch.inputs, batch.memory[0], batch.ended)
        loss = (batch.valid * (value[..., 0] - batch.targets[0]) ** 2).mean()
        return loss, {"value_loss": loss}

    def fit(
        self,
        loss: Callable[..., tuple[Array, Samples]],
        trained: Trained,
        data: Sequences,
        order: Array,
        rate: Array,
        *advised: Array,
    ) -> tuple[Trained, Samples]:
        """One gradient step for each row of `order`."""
        data = as_sequences(data)

        def update(trained: Trained, chosen: Array) -> tuple[Trained, Samples]:
            batch = jax.tree.map(lambda x: x[:, chosen], data)
            gradient, health = jax.grad(loss, has_aux=True)(trained.weights, batch, *advised)
            return self.adam.step(trained, gradient, rate), health

        return jax.lax.scan(update, trained, order)

    def spent(self, state: State) -> int:
        return state.experience.steps

    def restart_episodes(self, state: State) -> State:
        return state._replace(
            critic_memory=np.zeros_like(state.critic_memory),
            experience=self.agent.new_episodes(state.experience),
        )

    def policy(self, state: State) -> Policy:
        return self.agent.policy(state.policy.weights, state.experience)

    def critic(self, state: State) -> tuple[Stage, ...]:
        """From an observation to its value, in the units of the reward that it learns from."""
        return self.agent.critic(self.critic_network, state.critic.weights, state.experience)
