"""How a free-standing body stands, and when it has fallen."""

from typing import Any

import numpy as np

from etude.bodies.own.body import FREE, Body
from etude.bodies.own.ground import Ground, can_drop
from etude.bodies.own.keys import TopKeys
from etude.bodies.own.outlines import outlines_of
from etude.numerics.arrays import Array

_FOOT = 0.25
"""A part that comes nearer to the ground than this share of the standing height may touch it."""


class Stance:
    """The body's starting posture, set down on the ground.

    Methods take a batch, and give a value for each of its copies.
    """

    def __init__(self, body: Body, ground: Ground, strict: bool) -> None:
        """Unless `strict`, the body may lie or crawl, and falls only by going under the ground."""
        model, data, outlines = body.model, body.posed(body.rest), outlines_of(body)
        self.root, self.ground, self.strict = body.root, ground, strict
        self.clearance = outlines.heights(data, ground.up).min() - ground.level
        """Between the ground and the body as it starts."""
        # Over a slope the body may be drawn level, or square to the slope. It stands lower on
        # all its feet than on one edge.
        centre, plumb = data.subtree_com[body.root], -body.gravity / np.linalg.norm(body.gravity)
        up = min(ground.up, plumb, key=lambda x: centre @ x - outlines.heights(data, x).min())
        lowest = outlines.heights(data, up).min(1)
        self.height = centre @ up - lowest.min()
        """Of the centre of mass above the lowest point."""
        self.seconds = np.sqrt(self.height / np.linalg.norm(body.gravity))
        """The time scale of its toppling."""
        about = np.arange(model.nv) - model.jnt_dofadr[model.dof_jntid] >= 3
        self.turning = np.flatnonzero(body.floating & (body.hinges | about))
        """The degrees of freedom in which the root turns."""
        above, welds = (lowest - lowest.min()) / self.height, model.body_weldid[outlines.bodies]
        last = ~np.isin(welds, model.body_weldid[model.body_parentid[welds]])
        feet = np.isin(welds, welds[(above < _FOOT) | (last & (above < 2 * _FOOT))])
        self.feet = outlines.bodies[feet]
        self._gauge = outlines.of(~feet).gauge(ground.up)
        self._trunk = welds[~feet] == model.body_weldid[body.root]
        legs = np.any([body.carrying(x) for x in self.feet], 0)
        self.legs = np.flatnonzero(legs & body.own & body.hinges & body.limited)
        """The degrees of freedom of the limited hinges between the root and the feet."""

    def heights(self, batch: Any) -> Array:
        """Of the centre of mass above the ground, as a share of its standing height."""
        centre = batch.subtree_com[:, self.root]
        return (centre @ self.ground.up - self.ground.under(centre)[0]).clip(0) / self.height

    def is_down(self, batch: Any) -> Array:
        """Whether anything but a foot touches the ground, or has passed into it.

        On uneven ground only the trunk is judged, as a knee may be below the ground under that.
        """
        centre, up = batch.subtree_com[:, self.root], self.ground.up
        level, even = self.ground.under(centre)
        down = centre @ up < level
        if self.strict:
            low = self._gauge(batch.xpos, batch.xmat).min(1) < level
            down |= (low & (self._trunk[:, None] | even)).any(0)
        return down


def stance_of(body: Body, keys: TopKeys) -> Stance | None:
    """None for a body that is fixed, floats or has no ground under it.

    A body that would start deep in the ground is raised onto it, by a change to `body.rest`.
    """
    if not can_drop(body) or not (ground := Ground(body)).found:
        return None
    stance = Stance(body, ground, keys.fall_height is None and keys.fall_tilt < 90)
    if stance.clearance < -0.1 * stance.height:
        lift, dof = -stance.clearance * ground.up, np.flatnonzero(body.floating)
        if body.kind[dof[0]] == FREE:
            body.rest[body.address[dof[0]] :][:3] += lift
        else:
            axes = body.data.xaxis[body.model.dof_jntid[dof]] * ~body.hinges[dof, None]
            body.rest[body.address[dof]] += np.linalg.lstsq(axes.T, lift)[0]
    return stance
