"""The base of tasks that MuJoCo simulates as one batch."""

from abc import abstractmethod
from collections.abc import Callable
from contextlib import suppress
from typing import Any, ClassVar, NamedTuple

import numpy as np

from etude.bodies.batched import BatchedTask
from etude.bodies.engine import BLOW_UPS, SimulationError, column_names, mujoco
from etude.bodies.fields import CompleteBatch
from etude.core.spaces import Actions
from etude.core.task import Scene, Signal
from etude.numerics.arrays import Array
from etude.numerics.servo import Joints


class Physics(NamedTuple):
    """How one control step is integrated."""

    integrator: str
    substeps: int


class MujocoTask(BatchedTask):
    """A subclass gives a model, and declares `start`, `observe` and `reward`.

    `qpos`, `qvel` and the other fields of `batch` have one row for each copy.
    """

    substeps: ClassVar[int]
    cheaper: ClassVar[Physics | None] = None
    """Coarser physics on which skills still transfer; see the `practice` setting."""
    refresh: ClassVar[bool] = True
    """Bring positions up to date after each step. MuJoCo leaves them one substep behind."""
    refresh_stage: Any = mujoco.mjtStage.mjSTAGE_POS
    """Or velocities too, for a task that reads sensors of them."""
    persistent: bool = False
    """Keep a whole MjData for each copy."""
    camera: ClassVar[str | None] = None

    def __init__(self, copies: int, threads: int = 1) -> None:
        self.model = model = self.load_model()
        self.actions = Actions.vector(column_names(model, "ctrl"), *self.action_range())
        super().__init__(copies, threads)
        self.dt: float = model.opt.timestep * self.substeps
        self.batch = CompleteBatch(model, copies, min(threads, copies), self.persistent)
        self.qpos, self.qvel, self.ctrl = (self.batch.bind(x) for x in ("qpos", "qvel", "ctrl"))
        self.state["physics"] = self.batch.state
        self.practising = False
        if self.cheaper:
            integrator, substeps = self.cheaper
            self.practice_physics = f"{substeps} {integrator} substeps of {self.dt / substeps:g} s"
        self._substeps = self.substeps
        self._stage = self.refresh_stage if self.refresh else mujoco.mjtStage.mjSTAGE_NONE
        self._law: Callable[[Joints, Joints], Array] | None = None

    @abstractmethod
    def load_model(self) -> mujoco.MjModel: ...

    @abstractmethod
    def start(self, copy: int, rng: np.random.Generator) -> None:
        """Write one copy's starting state, over the model's defaults."""

    def action_range(self) -> tuple[Array, Array]:
        return self.model.actuator_ctrlrange[:, 0], self.model.actuator_ctrlrange[:, 1]

    def controls(self, action: Array) -> Array:
        """What the actuators are sent for an action."""
        return action

    def excitation(self, action: Array) -> Array:
        return self.controls(action) if self.model.na else super().excitation(action)

    def names(self, field: str) -> list[str]:
        """Observation names for `qpos`, `qvel` or `act`."""
        return [f"{field}.{name}" for name in column_names(self.model, field)]

    def begin(self, copies: Array) -> None:
        self.batch.reset(copies, stage=mujoco.mjtStage.mjSTAGE_NONE)
        for copy in copies:
            self.start(copy, self.generators[copy])
        self.settle(copies)

    def revisit(self, copies: Array, rng: np.random.Generator) -> None:
        self.settle(copies)

    def settle(self, copies: Array) -> None:
        """Bring what is derived from these copies' states up to date, after they were written."""
        self.batch.forward(copies, self.refresh_stage)

    def feed_back(self, law: Callable[[Joints, Joints], Array] | None) -> None:
        self._law = law

    def advance(self, action: Array) -> Array:
        law, self._law = self._law, None
        if law is None:
            return self._simulate(action, self._substeps, self._stage)
        joints = self.model.actuator_trnid[:, 0]
        q, v = self.model.jnt_qposadr[joints], self.model.jnt_dofadr[joints]
        start = self.qpos[:, q], self.qvel[:, v]
        commands, diverged = [], np.zeros(self.copies, bool)
        for left in reversed(range(self._substeps)):
            commands.append(self.within_bounds(law(start, (self.qpos[:, q], self.qvel[:, v]))))
            stage = mujoco.mjtStage.mjSTAGE_NONE if left else self._stage
            diverged |= self._simulate(commands[-1], 1, stage)
        self.commands = np.array(commands)
        self.applied = np.copysign(np.sqrt(np.mean(np.square(commands), 0)), np.sum(commands, 0))
        return diverged

    def _simulate(self, action: Array, substeps: int, stage: Any) -> Array:
        self.ctrl[:] = self.controls(action)
        with suppress(SimulationError):  # the copies that failed are marked in `status`
            self.batch.step(None, substeps, stage)
        # MuJoCo checks the state before each substep, so the last substep's result is checked here.
        runaway = ~(np.abs(self.qvel).max(1) < mujoco.mjMAXVAL)
        return runaway | self.batch.warning[:, BLOW_UPS, 1].any(1) | (self.batch.status != 0)

    def practise(self, on: bool) -> None:
        if self.cheaper is None:
            super().practise(on)
        elif on != self.practising:
            self.practising = on
            cheap = getattr(mujoco.mjtIntegrator, f"mjINT_{self.cheaper.integrator.upper()}")
            self._substeps = self.cheaper.substeps if on else self.substeps
            timestep = self.dt / self._substeps if on else self.model.opt.timestep
            self.batch.expand("opt.timestep")[:] = timestep
            self.batch.expand("opt.integrator")[:] = int(cheap) if on else self.model.opt.integrator

    def signals(self, action: Array) -> dict[str, Signal]:
        self.ctrl[:] = self.controls(action)
        self.batch.forward()
        return body_signals(self.model, self.batch.bind)

    def scene(self) -> Scene:
        return Scene(self.model, self.camera)


def body_signals(model: mujoco.MjModel, field: Callable[[str], Array]) -> dict[str, Signal]:
    """The signals of a MuJoCo body, given field(name), an MjData field for every copy."""
    actuators = column_names(model, "ctrl")
    signals = {
        "position": Signal(column_names(model, "qpos"), field("qpos").copy()),
        "velocity": Signal(column_names(model, "qvel"), field("qvel").copy()),
        "force": Signal(column_names(model, "actuator_force"), field("actuator_force").copy()),
    }
    if model.na:
        signals["excitation"] = Signal(actuators, field("ctrl").copy())
        signals["activation"] = Signal(column_names(model, "act"), field("act").copy())
    if model.nmocap:
        bodies = (model.body(i).name for i in np.flatnonzero(model.body_mocapid >= 0))
        names = [f"{body}.{axis}" for body in bodies for axis in "xyz"]
        signals["mocap"] = Signal(names, field("mocap_pos").reshape(-1, len(names)).copy())
    return signals
