"""The spaces in which a body has targets: where one of its points is, or how its joints stand."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from etude.bodies.engine import mujoco
from etude.bodies.own.body import HINGE, Body
from etude.bodies.own.models import Point
from etude.bodies.own.postures import Postures, find_postures
from etude.core.errors import UsageError
from etude.numerics.arrays import Array
from etude.numerics.servo import wrapped

if TYPE_CHECKING:
    from etude.bodies.own.task import ModelTask


class Space(ABC):
    body: Body
    dofs: Array
    """Those that move the body within it."""
    labels: list[str]
    """Of its axes."""
    names: list[str]
    """Of the observations that `observe` gives."""
    tolerance: Array
    share: float
    """Of the whole space's size, that the tolerance is."""

    @cached_property
    def postures(self) -> Postures:
        return find_postures(self.body, self.dofs)

    @cached_property
    def places(self) -> Array:
        """Of each of the postures."""
        return self.place_of(self.postures.qpos)

    @abstractmethod
    def place_of(self, qpos: Array, model: mujoco.MjModel | None = None) -> Array:
        """Return where each row of `qpos` lies in the space; in a varied `model`, if given."""

    @abstractmethod
    def error(self, task: "ModelTask", target: Array) -> Array:
        """From each copy to its target, in tolerances."""

    @abstractmethod
    def observe(self, task: "ModelTask", target: Array) -> list[Array]: ...

    @abstractmethod
    def describe(self) -> str: ...

    def tighten(self, factor: float) -> None:
        self.share, self.tolerance = factor * self.share, factor * self.tolerance

    def miss(self, task: "ModelTask", target: Array) -> Array:
        return np.linalg.norm(self.error(task, target), axis=1)


class PointSpace(Space):
    def __init__(self, body: Body, point: Point, tolerance: float) -> None:
        self.body, self.point, self.labels = body, point, [*"xyz"]
        self.dofs = body.carrying(point.part) & body.own
        self.diameter = diameter(self.places) if self.dofs.any() else 0.0
        if self.diameter < 1e-9 and body.root and body.parts[point.part]:
            raise UsageError(
                f"only travelling moves the {point.name}, and a free-standing body reaches with a "
                'limb, from where it starts. Name a point on a limb, or use kind = "velocity".'
            )
        if self.diameter < 1e-9:
            raise UsageError(
                f"no actuator can move the {point.name}. Name one further along a limb, or give "
                "an offset from it."
            )
        self.share, self.tolerance = tolerance, tolerance * self.diameter
        strides = body.stride(self.dofs)  # infinite for a passive slider without a range
        travels = np.ptp(self.postures.qpos[:, body.address[self.dofs]], axis=0)
        self.spans = np.where(np.isinf(strides), travels, strides)
        blocks = ("point", "point_velocity", "target", "error", "heading")
        self.names = [f"{block}.{axis}" for block in blocks for axis in "xyz"]
        self.names += [f"toward.{body.names[i]}" for i in np.flatnonzero(self.dofs)]

    def place_of(self, qpos: Array, model: mujoco.MjModel | None = None) -> Array:
        data, places = self.body.data, []
        for data.qpos in qpos:
            mujoco.mj_kinematics(model or self.body.model, data)
            places.append(self.point.place(data))
        return np.array(places)

    def moved_to(self, target: Array, qpos: Array) -> Array:
        """Return a posture near `qpos` whose point is nearer to `target`, by least squares."""
        body, model = self.body, self.body.model
        jacobian, step, qpos = np.zeros((3, model.nv)), np.zeros(model.nv), qpos.copy()
        for _ in range(0 if body.tied[self.dofs].any() else 4):
            body.data.qpos = qpos
            mujoco.mj_kinematics(model, body.data)
            mujoco.mj_comPos(model, body.data)
            place = self.point.place(body.data)
            mujoco.mj_jac(model, body.data, jacobian, None, place, self.point.part)
            spans = self.spans * body.driven[self.dofs]
            shares = np.linalg.lstsq(jacobian[:, self.dofs] * spans, target - place, 0.03)[0]
            step[self.dofs] = spans * shares.clip(-0.1, 0.1)
            mujoco.mj_integratePos(model, qpos, step, 1)
            qpos = body.within_limits(qpos, model)
        return qpos

    def error(self, task: "ModelTask", target: Array) -> Array:
        return (target - self.point.place(task.batch)) / self.tolerance

    def observe(self, task: "ModelTask", target: Array) -> list[Array]:
        """`heading` is the error as it levels off with distance, so that a small one still shows.
        `toward` is the joint motion that would move the point so, by damped least squares."""
        place, batch = self.point.place(task.batch), task.batch
        arm = place - batch.subtree_com[:, task.model.body_rootid[self.point.part]]
        turn, shift = batch.cdof[:, self.dofs, :3], batch.cdof[:, self.dofs, 3:]
        x, y = [1, 2, 0], [2, 0, 1]
        jacobian = shift + turn[..., x] * arm[:, None, y] - turn[..., y] * arm[:, None, x]
        velocity = (task.qvel[:, None, self.dofs] @ jacobian)[:, 0]
        heading = _levelled((target - place) / self.tolerance)
        scaled = jacobian * (self.spans[:, None] / self.diameter)
        force = np.linalg.solve(scaled.mT @ scaled + 0.01 * np.eye(3), heading[..., None])
        return [place, velocity, target, target - place, heading, (scaled @ force)[..., 0]]

    def describe(self) -> str:
        share = f"{100 * self.share:.2g}% of the {self.diameter:.3g} m that it can span"
        return f"the {self.point.name} within {self.tolerance:.3g} m ({share})"


class JointSpace(Space):
    """Each joint is measured in its own range, so all postures make up a unit cube."""

    def __init__(self, body: Body, joints: Array, tolerance: float) -> None:
        self.body, self.joints, self.addresses = body, joints, body.address[joints]
        self.labels, self.dofs = (
            [body.names[i] for i in joints],
            np.isin(range(body.model.nv), joints),
        )
        for dof in joints[~body.moved[joints] | np.isinf(body.high[joints])]:
            cause = "has no range" if body.moved[dof] else "is moved by no actuator"
            raise UsageError(f"the joint {body.names[dof]!r} {cause}, so it can have no target.")
        if not len(joints):
            raise UsageError("the actuators move no hinge or slider, so there is no pose to hold.")
        self.turns, self.share = body.turns[joints], tolerance
        self.tolerance = tolerance * np.sqrt(len(joints)) * (body.high - body.low)[joints]
        self.names = [f"{block}.{x}" for block in ("error", "heading") for x in self.labels]

    def place_of(self, qpos: Array, model: mujoco.MjModel | None = None) -> Array:
        return qpos[:, self.addresses]

    def checked(self, rows: Array, unit: Array, origin: str) -> Array:
        """A user's rows of positions times each joint's `unit`, if the joints can stand so."""
        hinges = self.body.kind[self.joints] == HINGE
        low, high = self.body.low[self.joints], self.body.high[self.joints]
        beyond = (np.abs(2 * rows * unit - low - high) > 1.1 * (high - low)) & ~self.turns
        for row, k in np.argwhere(beyond)[:1]:
            remedy = " If its angles are in degrees, add degrees = true." * bool(
                hinges[k] and unit[k] == 1
            )
            raise UsageError(
                f"{origin} has {self.labels[k]} at {rows[row, k]:g}, and that joint's range is "
                f"{low[k] / unit[k]:.4g} to {high[k] / unit[k]:.4g}.{remedy}"
            )
        return rows * unit

    def require_consistent(self, rows: Array, origin: str, tolerances: float) -> None:
        """Refuse positions that equality constraints keep the joints so many tolerances from."""
        body = self.body
        give = 1e3 * self.tolerance.max() * body.moved
        give[self.joints] = self.tolerance
        for row in rows if body.model.neq else ():
            qpos = body.rest.copy()
            qpos[self.addresses] = row
            nearest = body.consistent(qpos, give)
            gaps = (nearest[self.addresses] - row) / self.tolerance
            if np.linalg.norm(gaps) > tolerances:
                k = np.abs(gaps).argmax()
                raise UsageError(
                    f"{origin} breaks an equality constraint of the model: it has {self.labels[k]} "
                    f"at {row[k]:.4g}, and the nearest posture that is possible has "
                    f"{nearest[self.addresses[k]]:.4g}. Leave out the joints that follow others."
                )

    def error(self, task: "ModelTask", target: Array) -> Array:
        return wrapped(np, target - task.qpos[:, self.addresses], self.turns) / self.tolerance

    def observe(self, task: "ModelTask", target: Array) -> list[Array]:
        error = self.error(task, target)
        return [error * self.tolerance, _levelled(error)]

    def describe(self) -> str:
        joints = ", ".join(self.labels)
        return f"{joints} within {100 * self.share:.2g}% of their ranges (root mean square)"


def _levelled(error: Array) -> Array:
    return error / (np.linalg.norm(error, axis=1, keepdims=True) + 3)


def diameter(points: Array) -> float:
    """The greatest distance between two of the points, among the outermost in many directions."""
    directions = np.random.default_rng(0).standard_normal((points.shape[1], 512))
    outermost = points[np.unique((points @ directions).argmax(0))]
    return float(np.linalg.norm(outermost[:, None] - outermost, axis=-1).max())
