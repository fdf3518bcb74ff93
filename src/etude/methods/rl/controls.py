"""What a policy network's outputs command: the task's actuators, synergies, or a controller.

A command is an output once it is bounded to [-1, 1], times its gain.
"""

import numpy as np

from etude.actions.controller import Controller
from etude.core.decoding import action_stages, activation_range
from etude.core.materials import Materials
from etude.core.stages import Stage, apply_stage, bounding_stage, last_stage
from etude.core.synergies import Synergies
from etude.core.task import Task
from etude.methods.rl.settings import AgentSettings
from etude.numerics.arrays import Array
from etude.numerics.servo import GAINS, command, read_joints, wrapped


class Controls:
    """One output for each actuator."""

    def __init__(self, task: Task, squash: bool) -> None:
        self.actions, self.squash = task.actions, squash
        self.size = len(task.actions.names)
        self.rest = np.zeros(self.size, np.float32)
        """The outputs that a novice starts from."""
        self.spread = np.ones(self.size, np.float32)
        """Multiplies its noise."""

    def gains(self, progress: float | None) -> Array:
        return np.ones(self.size, np.float32)

    def stages(self, progress: float | None) -> list[Stage]:
        """From a sample to the action."""
        return [last_stage(self.actions, self.squash)]

    def commands(self, action: Array, seen: Array, progress: float | None) -> Array:
        """Those that come nearest to these actions there. A discrete action's is its index."""
        actions = self.actions
        return action - actions.limits[0] if actions.discrete else actions.scaled(action)


class DriveControls(Controls):
    """One output for each actuator, through the task's own `drive`."""

    def __init__(self, task: Task, squash: bool, drive: Stage) -> None:
        super().__init__(task, squash)
        self.drive = drive._replace(settings={"squash": squash})

    def stages(self, progress: float | None) -> list[Stage]:
        return [self.drive]

    def commands(self, action: Array, seen: Array, progress: float | None) -> Array:
        arrays = self.drive.arrays
        share = (action - seen @ arrays["follow"] - arrays["middle"]) / arrays["reach"]
        share = share.clip(-1, 1)
        return np.where(arrays["squared"], np.sqrt(2 * share + 2) - 1, share)


class SynergyControls(Controls):
    """One output for each synergy; then any residual ones, which open as `progress` grows."""

    def __init__(
        self, task: Task, squash: bool, synergies: Synergies, settings: AgentSettings
    ) -> None:
        super().__init__(task, squash)
        self.settings, self.count = settings, synergies.count
        self.extra = self.size if settings.residual else 0
        self.size = self.count + self.extra
        self.encoder, self.decoder = action_stages(synergies, task)

        self.low, self.high = activation_range(synergies)
        usual = np.clip(self._scaled(synergies.usage[1]), -0.9, 0.9)
        self.spread = np.ones(self.size, np.float32)
        self.rest = np.pad(np.arctanh(usual) if squash else usual, (0, self.extra)).astype("f")

    def _scaled(self, activations: Array) -> Array:
        return 2 * (activations - self.low) / (self.high - self.low) - 1

    def gains(self, progress: float | None) -> Array:
        return np.array(
            [1.0] * self.count + [self.settings.residual_at(progress or 0)] * self.extra, "f"
        )

    def stages(self, progress: float | None) -> list[Stage]:
        reach = self.gains(progress)[self.count :]
        low, high = np.append(self.low, -reach), np.append(self.high, reach)
        bounded = bounding_stage("synergy", low, high, self.squash)
        return [bounded, self.decoder, last_stage(self.actions, False)]

    def commands(self, action: Array, seen: Array, progress: float | None) -> Array:
        activations = np.clip(apply_stage(self.encoder, action), self.low, self.high)
        if not self.extra:
            return self._scaled(activations)
        short = self.actions.scaled(action) - apply_stage(self.decoder, activations)
        reach = self.gains(progress)[self.count :]
        return np.hstack([self._scaled(activations), np.clip(short, -reach, reach)])


class ServoControls(Controls):
    """One output for each motor, which aims its controller.

    Short of saturation, the command is a multiple of the output plus a fixed pull. So it differs
    from torque control in that pull, in the size of the noise, in how far a step of learning moves
    the command, and in where the output is cut off. `like_torque` takes any of those away.
    """

    def __init__(self, task: Task, squash: bool, controller: Controller) -> None:
        super().__init__(task, squash)
        self.servo, reach, saturating, like_torque, _ = controller
        self.scale = saturating if "step-size" in like_torque else reach
        self.spread = (saturating if "exploration" in like_torque else reach) / self.scale
        limit = np.full(self.size, 1e30) if "limits" in like_torque else reach
        arrays = {"scale": self.scale.astype("f"), "limit": limit.astype("f")}
        self.aim = Stage("target", "aim", {"squash": squash}, arrays)

    def stages(self, progress: float | None) -> list[Stage]:
        return [self.aim, self.servo]

    def commands(self, action: Array, seen: Array, progress: float | None) -> Array:
        arrays, law = self.servo.arrays, self.servo.settings
        joints, unlimited = read_joints(np, arrays, seen), arrays | {"low": -np.inf, "high": np.inf}
        pull = command(np, unlimited, law, 0 * action, joints, joints)
        gain = arrays["sign"] * arrays[GAINS[law["kind"]][0]]
        aim = (action - pull) / gain
        if law["kind"] == "position" and law["spring"]:
            aim = wrapped(np, aim, arrays["turns"])
        return np.clip(aim / self.scale, -1, 1)


def controls_for(
    task: Task, squash: bool, materials: Materials, settings: AgentSettings
) -> Controls:
    if materials.actions:
        return SynergyControls(task, squash, materials.actions, settings)
    if materials.controller:
        return ServoControls(task, squash, materials.controller)
    if task.drive and settings.features == "derived" and not materials.projection:
        return DriveControls(task, squash, task.drive)
    return Controls(task, squash)
