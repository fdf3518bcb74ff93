"""What each of a model's actuators does, found by trying its controls on a still body."""

import copy
from functools import cached_property
from typing import NamedTuple

import numpy as np

from etude.bodies.engine import control_owners, mujoco
from etude.numerics.arrays import Array

MUSCLE, MOTOR, OTHER = "muscle", "motor", "actuator"
POSITION_SERVO, VELOCITY_SERVO = "position servo", "velocity servo"
ORIENTATION_SERVO, EXTRA_INPUT = "orientation servo", "extra input"

_NUDGE = 1e-4
"""A change of control, length or velocity that is too small to saturate anything."""
_CHUNK, _MOST_STEPS = 25, 10_000
_FOR_EVER = 1e3
"""Seconds for which an integrator is taken to wind up."""


def steady_copy(model: mujoco.MjModel) -> mujoco.MjModel:
    """A copy of the model to measure on, in which nothing is delayed and nothing sleeps."""
    model = copy.copy(model)
    model.actuator_delay[:] = model.sensor_delay[:] = model.sensor_interval[:] = 0
    model.opt.enableflags &= ~int(mujoco.mjtEnableBit.mjENBL_SLEEP)
    return model


class _Held(NamedTuple):
    """The outcome of constant controls: after t seconds, each force is `force + t * rate`."""

    force: Array
    rate: Array
    act: Array
    """The activations, with those of any integrator wound up."""


class _Bench:
    """Runs a model's actuators alone, with their lengths and velocities dictated."""

    def __init__(self, model: mujoco.MjModel, limits: bool) -> None:
        self.model = model = steady_copy(model)
        flags = mujoco.mjtDisableBit
        model.opt.integrator = mujoco.mjtIntegrator.mjINT_EULER
        model.opt.disableflags |= int(flags.mjDSBL_EULERDAMP) | int(flags.mjDSBL_SENSOR)
        model.tendon_actfrclimited[:] = False
        if not limits:
            model.actuator_forcelimited[:] = model.actuator_actlimited[:] = False
            model.actuator_ctrllimited[:] = False
        self.data = mujoco.MjData(model)
        mujoco.mj_fwdPosition(model, self.data)
        self._input = model.actuator_ctrladr.repeat(model.actuator_actnum)
        self._is_setpoint: Array = np.zeros(model.na, bool)
        """Which activations settle at their control, as a filter's and a slew limiter's do."""
        self._is_setpoint = np.isclose(self.hold(_NUDGE).act, _NUDGE, 1e-3, 0)

    def now(self, ctrl: Array, length: Array, velocity: Array, act: Array) -> tuple[Array, Array]:
        """Each force, and the rate of each activation."""
        data = self.data
        data.ctrl, data.actuator_length, data.actuator_velocity = ctrl, length, velocity
        data.act = act
        mujoco.mj_fwdActuation(self.model, data)
        return data.actuator_force.copy(), data.act_dot.copy()

    def hold(self, ctrl: Array, length: Array = 0.0, velocity: Array = 0.0) -> _Held:
        """Step until every activation has settled, or grows at a steady rate."""
        model, data, tick = self.model, self.data, _CHUNK * self.model.opt.timestep
        # On its way to the control, a slew limiter would pass for an integrator.
        settled = np.broadcast_to(ctrl, model.nu)[self._input] * self._is_setpoint
        force = self.now(ctrl, length, velocity, settled)[0]
        rate, growth, steady = 0 * force, np.zeros(model.na), np.ones(model.na, bool)
        seconds = 0.0
        for _ in range(_MOST_STEPS // _CHUNK if model.na else 0):
            earlier_force, earlier_act, earlier_growth = force, data.act.copy(), growth
            for _ in range(_CHUNK):
                mujoco.mj_Euler(model, data)  # with no acceleration, only the activations move
                mujoco.mj_fwdActuation(model, data)
            force, seconds = data.actuator_force.copy(), seconds + tick
            rate, growth = (force - earlier_force) / tick, (data.act - earlier_act) / tick
            steady = np.abs(growth - earlier_growth) <= 1e-8 * np.abs(growth)
            if (steady | (np.abs(growth) * seconds < 1e-7 * np.abs(data.act))).all():
                break
        rate = np.where(np.abs(rate) * seconds > 1e-4 * np.abs(force), rate, 0)
        if growth.any():
            data.act += _FOR_EVER * growth * steady
            mujoco.mj_Euler(model, data)  # which applies any actrange
        return _Held(force - rate * seconds, rate, data.act.copy())


class Actuators:
    """Each control's steady force is about

        gain * ctrl + offset - stiffness * length - damping * velocity,

    in its actuator's own units. An array has an entry for each control, unless it says otherwise.
    """

    def __init__(self, model: mujoco.MjModel) -> None:
        self.model, self.owner = model, control_owners(model)
        self.rank = np.arange(model.nu) - model.actuator_ctrladr[self.owner]
        """The control's place among those of its actuator, from 0."""
        self.output = model.actuator_outadr[self.owner]
        """Its entry in `actuator_force` and `actuator_length`; the first, if it has three."""
        self.gear = model.actuator_gear[self.output, 0]
        self.joint = np.array([_joint_of(model, i) for i in self.owner], int)
        """The hinge or slider that it drives directly, or -1."""
        groups = model.actuator_group[self.owner]
        self.enabled = (groups > 30) | (model.opt.disableactuator >> groups.clip(0, 30) & 1 == 0)
        """False if `actuatorgroupdisable` turns the control's actuator off."""
        self._free, self._limited = _Bench(model, False), _Bench(model, True)
        self._measure()
        self.kinds = [self._kind(i) for i in range(model.nu)]
        self.aims = np.equal(self.kinds, POSITION_SERVO) & ~self.integrating
        """Whether the control is a position to go to."""
        servos = self.owner[np.equal(self.kinds, POSITION_SERVO)]
        self.has_stateful_servos = bool(model.actuator_actnum[servos].any())

    def _measure(self) -> None:
        bench, nu, tick = self._free, self.model.nu, self.model.opt.timestep
        idle = bench.hold(0.0)

        def response(*nudges: Array) -> tuple[Array, Array]:
            held = bench.hold(*(_NUDGE * x for x in nudges))
            changes = held.force - idle.force, held.rate - idle.rate
            return changes[0][self.output] / _NUDGE, changes[1][self.output] / _NUDGE

        self.offset, self.gain, rate = idle.force[self.output], np.zeros(nu), np.zeros(nu)
        for chosen in (self.rank == k for k in np.unique(self.rank)):
            self.gain[chosen], rate[chosen] = (x[chosen] for x in response(chosen))
        self.integrating = np.abs(self.gain) < 2 * tick * np.abs(rate)
        """Whether the force follows the control's integral. The gain is then that integral's."""
        self.gain = np.where(self.integrating, rate, self.gain)
        self.stiffness, self.damping = -response(0, 1)[0], -response(0, 0, 1)[0]
        # Unlike a servo's pull, cogging does not grow with the distance.
        far = self.per_output(np.where(self.joint >= 0, np.abs(self.gear), 1))
        ctrl = self.holding(far[self.output]) * (self.rank == 0) * ~self.integrating
        left = np.abs(bench.hold(ctrl, far).force[self.output])
        self.stiffness *= self.integrating | (left < 0.2 * self.stiffness * far[self.output])

    def _kind(self, i: int) -> str:
        owner, gain = self.owner[i], self.gain[i]
        if self.model.actuator_outnum[owner] > 1:
            return ORIENTATION_SERVO
        if self.rank[i]:
            return EXTRA_INPUT
        if self.model.actuator_gaintype[owner] == mujoco.mjtGain.mjGAIN_MUSCLE:
            return MUSCLE
        if not gain:
            return OTHER
        if self.stiffness[i] > 0:
            return POSITION_SERVO
        return VELOCITY_SERVO if np.isclose(self.damping[i], gain, 1e-2, 0) else MOTOR

    def per_output(self, values: Array) -> Array:
        """From an entry for each control to one for each force: that of its first control."""
        spread, first = np.zeros(self.model.nout), self.rank == 0
        spread[self.output[first]] = values[first]
        return spread

    def holding(self, length: Array, force: Array = 0.0) -> Array:
        """The controls that give these steady forces at these lengths, by the linear model."""
        gain = np.where(self.gain == 0, np.inf, self.gain)
        return (force + self.stiffness * length - self.offset) / gain

    def force_limits(self, i: int) -> Array:
        """The least and greatest force that the actuator, its joint or its tendon lets through."""
        model, owner, joint = self.model, self.owner[i], self.joint[i]
        limits, target = [np.array([-np.inf, np.inf])], model.actuator_trnid[owner, 0]
        if model.actuator_forcelimited[owner]:
            limits.append(model.actuator_forcerange[owner])
        if joint >= 0 and model.jnt_actfrclimited[joint] and self.gear[i]:
            limits.append(np.sort(model.jnt_actfrcrange[joint] / self.gear[i]))
        on_tendon = model.actuator_trntype[owner] == mujoco.mjtTrn.mjTRN_TENDON
        if on_tendon and model.tendon_actfrclimited[target]:
            limits.append(model.tendon_actfrcrange[target])
        return np.array([np.max(limits, 0)[0], np.min(limits, 0)[1]])

    def useful_range(self, ends: Array) -> Array:
        """The part of each control's range, of shape (2, controls), in which its force responds."""
        useful, kinds = ends.copy(), np.array(self.kinds)
        useful[:, kinds == MUSCLE] = ends[:, kinds == MUSCLE].clip(0, 1)
        forces = np.array([self._limited.hold(x).force[self.output] for x in ends])
        for i in np.flatnonzero(
            (kinds == MOTOR) & (self.damping == 0) & ~self.integrating
        ).tolist():
            passed = forces[:, i].clip(*self.force_limits(i))
            useful[:, i] = ((passed - self.offset[i]) / self.gain[i]).clip(*ends[:, i])
        span = np.ptp(ends, axis=0)
        trimmed = (np.abs(useful - ends) > 0.01 * span) & (useful[0] < useful[1])
        return np.where(trimmed, useful, ends)

    def at_rest(self, lengths: Array) -> tuple[Array, Array]:
        """The controls and activations under which position servos stay at these lengths.

        `lengths` has shape (..., outputs). Every other control and activation is 0.
        """
        ctrl = self.holding(lengths[..., self.output]) * self.aims
        return ctrl, self._resting[0] + lengths @ self._resting[1]

    @cached_property
    def _resting(self) -> tuple[Array, Array]:
        """The activations that give no force and do not change, as an affine map of the lengths."""
        model, bench = self.model, self._free
        offset, slope = np.zeros(model.na), np.zeros((model.nout, model.na))

        def residual(i: int, states: Array, length: float, act: Array) -> Array:
            force, rates = bench.now(self.holding(length) * self.aims, length, 0.0, act)
            return np.append(force[self.output[i]] / self.stiffness[i], rates[states])

        for i in np.flatnonzero(np.equal(self.kinds, POSITION_SERVO)).tolist():
            owner, nudge = self.owner[i], _NUDGE / 100
            states = model.actuator_actadr[owner] + np.arange(model.actuator_actnum[owner])
            if len(states):
                near, far = (residual(i, states, x, 0.0) for x in (0.0, nudge))
                nudged = [residual(i, states, 0.0, x) for x in nudge * np.eye(model.na)[states]]
                inverse = np.linalg.pinv((np.array(nudged) - near).T / nudge)
                offset[states] = -inverse @ near
                slope[self.output[i], states] = -inverse @ (far - near) / nudge
        return offset, slope


class Strength:
    """The least and the greatest steady force of each actuator, in any posture."""

    def __init__(self, actuators: Actuators, action_range: Array) -> None:
        model, self.actuators = actuators.model, actuators
        self.controls = np.where(actuators.gain < 0, action_range[::-1], action_range)
        """Those for the least force and for the greatest, of shape (2, controls)."""
        servos, lengths = actuators.aims, np.zeros((2, model.nu))
        aimed = actuators.gain * action_range + actuators.offset
        lengths[:, servos] = np.sort(aimed[:, servos] / actuators.stiffness[servos], 0)
        # A servo's current or integral depends on how far it is from its target.
        count = 5 if actuators.has_stateful_servos else 1
        grid = np.linspace(
            actuators.per_output(lengths[0]), actuators.per_output(lengths[1]), count
        )
        acts = [[actuators._limited.hold(ctrl, x).act for x in grid] for ctrl in self.controls]
        self._grid, self._acts = grid, np.array(acts)
        self._outputs = model.actuator_outadr.repeat(model.actuator_actnum)
        self._varying = [np.flatnonzero(np.ptp(x, axis=0)) for x in self._acts]
        # Three forces that share three or four controls are given what 1 rad of error would give.
        limit = np.where(model.actuator_forcelimited, model.actuator_forcerange[:, 1], np.inf)
        self._turning = (model.actuator_outnum > 1).repeat(model.actuator_outnum)
        most = np.minimum(model.actuator_gainprm[:, 0], limit).repeat(model.actuator_outnum)
        self._torques = np.outer([-1, 1], most[self._turning])

    def forces(self, model: mujoco.MjModel, data: mujoco.MjData) -> Array:
        """Of shape (2, outputs), at the lengths and velocities in `data`.

        `model` is a `steady_copy`. The limits of joints, `actuatorfrcrange`, are not applied.
        """
        found = np.empty((2, model.nout))
        for end, acts in enumerate(self._acts):
            data.ctrl, data.act = self.controls[end], acts[0]
            for k in self._varying[end]:
                output = self._outputs[k]
                length = data.actuator_length[output]
                data.act[k] = np.interp(length, self._grid[:, output], acts[:, k])
            mujoco.mj_fwdActuation(model, data)
            found[end] = data.actuator_force
        found[:, self._turning] = self._torques
        return found


def _joint_of(model: mujoco.MjModel, actuator: int) -> int:
    joint = int(model.actuator_trnid[actuator, 0])
    direct = model.actuator_trntype[actuator] <= mujoco.mjtTrn.mjTRN_JOINTINPARENT.value
    scalar = direct and model.jnt_type[joint] >= mujoco.mjtJoint.mjJNT_SLIDE.value
    return joint if scalar else -1
