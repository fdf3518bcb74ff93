"""Settings of PPO and SAC. A task's `recommended` settings replace these defaults."""

from dataclasses import dataclass
from typing import Any, Literal

from etude.core.errors import UsageError
from etude.core.settings import RunSettings, setting


@dataclass(frozen=True, kw_only=True)
class AgentSettings(RunSettings):
    """What PPO and SAC share."""

    net: Literal["mlp", "lstm"] = setting("mlp", "Feed-forward, or with an LSTM first (PPO only).")
    hidden: tuple[int, ...] = setting((64, 64), "Widths of the policy's layers.", 1, 4096)
    critic_hidden: tuple[int, ...] = setting((64, 64), "Widths of the critic's layers.", 1, 4096)
    activation: Literal["tanh", "relu"] = setting("tanh", "Of every hidden layer.")
    exploration: Literal["gaussian", "lattice"] = setting(
        "gaussian", "Independent noise, or Lattice's correlated noise for many muscles."
    )
    sd: float = setting(0.4, "Noise at the start; 1 is half the action range.", 0, 5, strict=True)
    hide: tuple[str, ...] = setting((), "Observations kept from the policy; * matches any text.")
    critic_sees: Literal["all", "policy"] = setting(
        "all", "Whether the critic also sees hidden and privileged observations."
    )
    gamma: float = setting(0.99, "Discount for each step.", 0, 1)
    rollout: int = setting(128, "Steps that each copy takes between rounds of updates.", 1, 65_536)
    minibatch: int = setting(512, "Samples in each gradient step.", 2, 2**20)
    learning_rate: float = setting(1e-3, "Adam's step size at the start.", 0, 1, strict=True)
    final_rate: float = setting(0.0, "Share of that left, linearly, at the budget's end.", 0, 1)

    def rate(self, progress: float) -> float:
        return self.learning_rate * (1 - progress * (1 - self.final_rate))

    def idle(self, discrete: bool) -> dict[str, str]:
        """The settings that would have no effect, and why."""
        return dict.fromkeys(("exploration", "sd"), "the actions are discrete") if discrete else {}


@dataclass(frozen=True, kw_only=True)
class PPOSettings(AgentSettings):
    """Proximal policy optimisation (Schulman et al. 2017)."""

    epochs: int = setting(10, "Passes over each rollout.", 1, 1000)
    gae_lambda: float = setting(0.95, "How far advantages look ahead.", 0, 1)
    clip: float = setting(0.2, "Trust region on the probability ratio.", 0, 10, strict=True)
    entropy_bonus: float = setting(0.0, "Weight of the policy's entropy in its objective.", 0)
    max_grad_norm: float = setting(0.5, "Limit on each network's gradient.", 0, strict=True)
    memory: int = setting(64, "Units in the LSTM.", 1, 2048)
    sequence: int = setting(16, "Steps that the LSTM's gradient flows back through.", 1)

    @property
    def span(self) -> int:
        """Consecutive steps that stay together in a minibatch."""
        return self.sequence if self.net == "lstm" else 1

    def idle(self, discrete: bool) -> dict[str, str]:
        recurrent = () if self.net == "lstm" else ("memory", "sequence")
        return super().idle(discrete) | dict.fromkeys(recurrent, 'net is "mlp"')

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.rollout % self.span or self.minibatch % self.span:
            raise UsageError(
                f"sequence ({self.sequence}) must divide both rollout ({self.rollout}) and "
                f"minibatch ({self.minibatch})."
            )
        if self.envs * self.rollout < 2:
            raise UsageError("envs x rollout must be at least 2, so that actions can be compared.")


@dataclass(frozen=True, kw_only=True)
class SACSettings(AgentSettings):
    """Soft actor-critic (Haarnoja et al. 2018)."""

    updates: float = setting(0.125, "Critic updates for each simulator step.", 0, 64, strict=True)
    policy_delay: int = setting(2, "Critic updates for each policy update.", 1, 64)
    n_step: int = setting(3, "Rewards summed before the critic takes over.", 1, 100)
    tau: float = setting(
        0.02, "How far targets follow the critics in an update.", 0, 1, strict=True
    )
    temperature: float = setting(0.01, "Entropy's weight at the start.", 0, strict=True)
    target_sd: float = setting(
        0.15, "Entropy is held at a Gaussian's of this sd.", 0, 0.48, strict=True
    )
    warmup: int | None = setting(
        None, "Steps before the first update; 2,048 or a quarter of the budget, if unset.", 1
    )
    buffer: int = setting(1_000_000, "Transitions kept for replay.", 1, 10**8)

    @property
    def first_update(self) -> int:
        return self.warmup or min(2048, (self.steps or 8192) // 4)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.net != "mlp":
            raise UsageError('SAC has no recurrent form here. Use algo "ppo" with net "lstm".')
        if self.steps and self.steps <= self.first_update:
            raise UsageError(
                f"SAC would learn nothing in {self.steps:,} steps: it starts after warmup "
                f"({self.warmup:,}). Raise steps or lower warmup."
            )


ALGORITHMS: dict[str, type[AgentSettings]] = {"ppo": PPOSettings, "sac": SACSettings}

DEFAULTS: dict[str, Any] = {
    "ppo": {"steps": 1_000_000},
    "sac": {
        "steps": 200_000,
        "hidden": (128, 128),
        "critic_hidden": (128, 128),
        "activation": "relu",
        "sd": 1.0,
        "rollout": 4,
        "minibatch": 256,
        "final_rate": 0.25,
    },
}
"""Where an algorithm departs from the shared defaults, in the form of `Task.recommended`."""
