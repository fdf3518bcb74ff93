"""The commands that play, bring in or send out a policy, and those that describe tasks."""

from dataclasses import dataclass
from typing import Annotated, Literal

from tyro.conf import Positional, arg

from etude.cli.commands.common import Command


@dataclass(kw_only=True)
class Playing(Command):
    policy: Positional[Annotated[str, arg(metavar="POLICY")]]
    """A run folder, a policy file, or the name of a shipped expert."""
    task: str | None = None
    """Where to play it; where it was trained, if unset."""
    seed: int = 0
    """Chooses the episodes."""
    stochastic: bool = False
    """Keep the policy's exploration noise."""
    parameters: dict[str, float] | None = None
    """The task's declared parameters: NAME VALUE ..."""
    threads: int | None = None
    """Cores to use."""


@dataclass(kw_only=True)
class Eval(Playing):
    """Score a policy on fresh episodes."""

    episodes: int = 100
    noise: float = 0.0
    """Disturb each action by this sd; 1 is half the action range."""


@dataclass(kw_only=True)
class Record(Playing):
    """Save observations, hidden layers, actions and muscle signals."""

    out: str
    """The recording's file; or a folder, for Minari."""
    format: Literal["safetensors", "csv", "minari"] | None = None
    """If unset: csv if the name ends so, or else safetensors."""
    episodes: int = 10


@dataclass(kw_only=True)
class Video(Playing):
    """Film a policy."""

    out: str | None = None
    """An .mp4 or .gif; beside the policy, if unset."""
    episodes: int = 3
    seconds: float = 20.0
    """The most footage to make."""


@dataclass(kw_only=True)
class Tasks(Command):
    """List the built-in tasks."""


@dataclass(kw_only=True)
class Import(Command):
    """Turn a Stable-Baselines3 or sb3-contrib checkpoint into a policy."""

    checkpoint: Positional[Annotated[str, arg(metavar="SB3_ZIP")]]
    out: str
    """The policy file."""
    normalizer: str | None = None
    """The file that VecNormalize saved, or `none`. By default it is looked for near the zip."""
    task: str | None = None
    """Where the policy is played by default."""


@dataclass(kw_only=True)
class View(Playing):
    """Play a policy in MuJoCo's viewer. On macOS, run `mjpython -m etude view`."""

    episodes: int = 1000
    speed: float = 1.0
    """Times real time."""


@dataclass(kw_only=True)
class Export(Command):
    """Write a policy as ONNX, a recording as CSV or Minari, or a run's log for TensorBoard."""

    source: Positional[Annotated[str, arg(metavar="SOURCE")]]
    """A run folder, a policy file or a shipped expert; or a recording in any format."""
    out: str
    """The file; or the folder, for Minari and TensorBoard."""
    format: Literal["onnx", "safetensors", "csv", "minari", "tensorboard"] | None = None
    """By the end of the file's name, if unset."""
    task: str | None = None
    """Where to check an ONNX model, or what a Minari dataset was recorded on; its own, if unset."""
    episodes: int = 5
    """Over how many whole episodes."""


@dataclass(kw_only=True)
class Check(Command):
    """Show what etude understands a task to be, and name its problems before training does."""

    task: Positional[Annotated[str, arg(metavar="TASK")]]
    """A task file, a model alone, a built-in name or a Gymnasium id."""
    out: str | None = None
    """The picture, as .png, .pdf or .svg; runs/NAME.png, if unset."""
    picture: bool = True
    """Draw that."""
