"""Settings of PPO and SAC. A task's `recommended` settings replace these defaults."""

from dataclasses import dataclass
from typing import Any, ClassVar, Literal

from etude.core.errors import UsageError
from etude.core.settings import REPRESENTATIONS, RunSettings, setting

_OF_CONTROLLERS = ("targets", "feedback", "stiffness", "damping", "gain_scale", "like_torque")
WIDEST_SD = 0.48
"""A Gaussian of this sd has the entropy of uniform noise on [-1, 1]."""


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
    features: Literal["derived", "raw"] = setting(
        "derived",
        "Learn from the features that the task derives, if any, or from its observations.",
    )
    hide: tuple[str, ...] = setting((), "Observations kept from the policy; * matches any text.")
    critic_sees: Literal["all", "policy"] = setting(
        "all", "Whether the critic also sees hidden and privileged observations."
    )
    actions: str | None = setting(
        None,
        "torque, position or velocity control of joint motors; or a synergy file to act through.",
    )
    targets: Literal["absolute", "relative"] | None = setting(
        None, "Across the joint's range, or from where it is; if unset, relative for position only."
    )
    feedback: Literal["control", "physics"] = setting(
        "control", "The controller acts at each of these steps."
    )
    stiffness: tuple[float, ...] = setting((), "Its gains on position; tuned, if unset.", 0)
    damping: tuple[float, ...] = setting((), "Its gains on velocity; tuned, if unset.", 0)
    gain_scale: float = setting(
        1.0, "Multiplies its frequency: damping by this, stiffness by the square.", 0, 100, True
    )
    residual: float = setting(
        0.0, "With synergies, a direct path that opens to this share of half the range.", 0, 2
    )
    residual_opens: float = setting(0.5, "Share of the budget over which it opens.", 0, 1)
    projection: str | None = setting(None, "A synergy file: project a layer onto its components.")
    bottleneck: int | None = setting(None, "Or learn a projection of this size.", 1, 4096)
    projection_after: str | None = setting(
        None, "That layer, such as lstm or hidden1; the file's own or the last, if unset."
    )
    projection_weights: Literal["frozen", "trainable"] = setting(
        "frozen", "Whether a file's components stay as they are."
    )
    expert: str | None = setting(None, "A policy to learn from, as `etude distill` does.")
    imitation: float = setting(0.1, "Share of the budget spent first on imitating it alone.", 0, 1)
    guidance: float = setting(0.4, "Share of the budget over which its advice then fades.", 0, 1)
    lead: float = setting(
        0.0, "Share of the copies that it drives itself, while it is imitated.", 0, 1
    )

    gamma: float = setting(0.99, "Discount for each step.", 0, 1)
    rollout: int | None = setting(
        None,
        "Steps of each copy between rounds of updates; if unset, 4,096 (PPO) or 192 (SAC) in all.",
        1,
        65_536,
    )
    minibatch: int = setting(
        512, "Samples in each gradient step; in PPO, a rollout at most.", 2, 2**20
    )
    learning_rate: float = setting(1e-3, "Adam's step size at the start.", 0, 1, strict=True)
    final_rate: float = setting(0.0, "Share of that left, linearly, at the budget's end.", 0, 1)

    round_steps: ClassVar[int]

    @property
    def span(self) -> int:
        """Consecutive steps that stay together in a minibatch."""
        return 1

    def rollout_length(self, copies: int) -> int:
        return self.rollout or max(1, round(self.round_steps / copies / self.span)) * self.span

    def rate(self, progress: float) -> float:
        return self.learning_rate * (1 - progress * (1 - self.final_rate))

    @property
    def servoed(self) -> bool:
        return self.actions in ("position", "velocity")

    def residual_at(self, progress: float) -> float:
        return self.residual * min(
            1.0, progress / self.residual_opens if self.residual_opens else 1
        )

    def imitating(self, progress: float | None) -> bool:
        return self.expert is not None and (progress or 0) < self.imitation

    def heed(self, progress: float | None) -> float:
        """The weight of the squared distance from the expert's advice in the policy's loss."""
        left = self.imitation + self.guidance - (progress or 0)
        if self.expert is None or left <= 0:
            return 0.0
        return 5.0 * min(1.0, left / (self.guidance or left)) ** 2

    def __post_init__(self) -> None:
        super().__post_init__()
        if str(self.actions).lower() in REPRESENTATIONS:
            object.__setattr__(self, "actions", str(self.actions).lower())
        if self.servoed and self.targets is None:
            # Noise across a joint's whole range makes a stiff controller bang-bang.
            usual = "relative" if self.actions == "position" else "absolute"
            object.__setattr__(self, "targets", usual)
        if self.projection and self.bottleneck:
            raise UsageError(
                "A policy has one projection. Give projection or bottleneck, not both."
            )

    @property
    def label(self) -> str:
        return "-distilled" * bool(self.expert) + f"-{self.actions}" * self.servoed

    def idle(self, discrete: bool) -> dict[str, str]:
        rules = (
            (discrete, ("exploration", "sd", "eval_noise"), "the actions are discrete"),
            (not self.residual, ("residual_opens",), "there is no residual"),
            (not self.servoed, _OF_CONTROLLERS, "actions is not position or velocity"),
            (self.actions == "velocity", ("stiffness",), "velocity control has only damping"),
            (
                self.actions in (None, *REPRESENTATIONS),
                ("residual",),
                "no synergies are given as actions",
            ),
            (not self.projection, ("projection_weights",), "there is no projection file"),
            (not (self.projection or self.bottleneck), ("projection_after",), "there is none"),
            (not self.expert, ("imitation", "guidance", "lead"), "there is no expert"),
            (not self.imitation, ("lead",), "nothing is imitated"),
        )
        return {name: reason for holds, names, reason in rules if holds for name in names}


@dataclass(frozen=True, kw_only=True)
class PPOSettings(AgentSettings):
    """Proximal policy optimisation (Schulman et al. 2017)."""

    epochs: int = setting(10, "Passes over each rollout.", 1, 1000)
    gae_lambda: float = setting(0.95, "How far advantages look ahead.", 0, 1)
    clip: float = setting(0.2, "Trust region on the probability ratio.", 0, 10, strict=True)
    entropy_bonus: float = setting(0.0, "Weight of the policy's entropy in its objective.", 0)
    max_grad_norm: float = setting(0.5, "Limit on each network's gradient.", 0, strict=True)
    like_torque: tuple[Literal["initial-policy", "exploration", "step-size", "limits"], ...] = (
        setting((), "Ingredients of a controller to make as they are in torque control.")
    )
    memory: int = setting(64, "Units in the LSTM.", 1, 2048)
    sequence: int = setting(16, "Steps that the LSTM's gradient flows back through.", 1)

    round_steps = 4096

    @property
    def span(self) -> int:
        return self.sequence if self.net == "lstm" else 1

    def idle(self, discrete: bool) -> dict[str, str]:
        recurrent = () if self.net == "lstm" else ("memory", "sequence")
        return super().idle(discrete) | dict.fromkeys(recurrent, 'net is "mlp"')

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.rollout or 0) % self.span or self.minibatch % self.span:
            raise UsageError(
                f"sequence ({self.sequence}) must divide minibatch ({self.minibatch}) and rollout."
            )
        if self.envs * self.rollout_length(self.envs) < 2:
            raise UsageError("envs x rollout must be at least 2, so that actions can be compared.")


@dataclass(frozen=True, kw_only=True)
class SACSettings(AgentSettings):
    """Soft actor-critic (Haarnoja et al. 2018)."""

    updates: float = setting(0.0625, "Critic updates for each simulator step.", 0, 64, strict=True)
    policy_delay: int = setting(2, "Critic updates for each policy update.", 1, 64)
    critics: int = setting(2, "With two, the lower estimate counts; one costs half as much.", 1, 2)
    persistence: float = setting(0.0, "Correlation of the noise from step to step.", 0, 0.999)
    averaging: int = setting(0, "Steps over which the kept policy's weights are averaged.", 0)
    n_step: int = setting(3, "Rewards summed before the critic takes over.", 1, 100)
    tau: float = setting(0.1, "How far targets follow the critics in an update.", 0, 1, strict=True)
    temperature: float = setting(0.02, "Entropy's weight at the start.", 0, strict=True)
    target_sd: float = setting(
        0.12, "Entropy is held at a Gaussian's of this sd.", 0, WIDEST_SD, strict=True
    )
    warmup: int | None = setting(
        None, "Steps before the first update; 2,048 or a quarter of the budget, if unset.", 1
    )
    buffer: int = setting(100_000, "Transitions kept for replay.", 1, 10**8)

    round_steps = 192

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
        "critic_hidden": (128, 128),
        "activation": "relu",
        "sd": 0.5,
        "minibatch": 256,
        "learning_rate": 2e-3,
        "final_rate": 0.25,
    },
}
"""Where an algorithm departs from the shared defaults, in the form of `Task.recommended`."""

DISTILLING: dict[str, Any] = {"practice": 0.0, "sd": 0.2, "sac": {"target_sd": 0.1}}
"""What replaces those and the task's own when there is an expert. Its skill was tuned to the true
physics, and a novice that has it needs less noise."""
DISTILLING_PILCO: dict[str, Any] = {"lead": 1.0, "imitation": 0.4, "sd": 0.1}
"""And those, if the expert is PILCO's. It knows what to do only near its own path, which a novice
would not find."""
DISTILLING_STEPS = 500_000
"""The default budget then, unless the task needs fewer from scratch."""
