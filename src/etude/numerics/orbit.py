"""Two balls that circle a point on the palm, as MyoSuite's 86 Baoding observations show them.

A `palm` holds the hand's geometry with all joints at zero, in world coordinates: the `axes` of
the forearm's three hinges (3, 3), their `anchors` followed by the orbit's centre (4, 3), and the
palm's `orientation` (3, 3). Lengths are in metres. Leading axes of other arrays are batch.
"""

import numpy as np

from etude.numerics.arrays import Array, Namespace, Weights

JOINTS, MUSCLES = 23, 39
MEMORY = JOINTS + 2
"""The last joint angles, and the last target's direction as a cosine and a sine."""
PAIR_FEATURES = (
    *(f"centre.{x}" for x in ("x", "y", "z", "vx", "vy", "vz")),
    *(f"pair.{x}" for x in ("radius", "spreading", "turning")),
    *(f"pair.{x}.{wave}" for x in ("tilt", "tilting") for wave in ("cos", "sin")),
    *(f"phase.{wave}{k}" for k in (2, 4) for wave in ("cos", "sin")),
    *(f"target.{x}" for x in ("lead", "turning", "radius")),
    *(f"{x}.{wave}2" for x in ("target.lead", "centre.x", "centre.y") for wave in ("cos", "sin")),
)
_LEVI_CIVITA = np.cross(np.eye(3)[:, None], np.eye(3), axisc=1).reshape(3, 9)
_IDENTITY = np.eye(3, dtype="f")
_FIRST, _SECOND = np.array([0, 1, 4]), np.array([2, 3, 5])


def palm_frame(xp: Namespace, palm: Weights, angles: Array) -> tuple[Array, Array]:
    """The orbit's centre (..., 3) and the palm's axes as columns (..., 3, 3), from the hinges."""
    cross = (palm["axes"] @ _LEVI_CIVITA.astype(palm["axes"].dtype)).reshape(3, 3, 3)
    sin, cos = xp.sin(angles)[..., None, None], xp.cos(angles)[..., None, None]
    turns = _IDENTITY + sin * cross + (1 - cos) * (cross @ cross)
    links = palm["anchors"][1:] - palm["anchors"][:-1]
    centre, rotation = palm["anchors"][0], None
    for k in range(3):
        rotation = turns[..., k, :, :] if rotation is None else rotation @ turns[..., k, :, :]
        centre = centre + rotation @ links[k]
    return centre, rotation @ palm["orientation"]


def _within_one(xp: Namespace, x: Array) -> Array:
    return xp.minimum(xp.maximum(x, -1), 1)


def way_round(xp: Namespace, gap: Array, turning: Array, bias: float) -> Array:
    """The angle to turn by, to close a `gap` to targets that move by `turning` radians a step.

    It is quicker to go back and meet targets that are far ahead than to chase them. So the turn
    lies from `bias` more than half a turn backwards to `bias` less than half a turn forwards.
    """
    shift = bias * _within_one(xp, turning / 0.015)
    return gap - 2 * np.pi * xp.rint((gap + shift) / (2 * np.pi))


def features(
    xp: Namespace, palm: Weights, x: Array, memory: Array, bias: float
) -> tuple[Array, Array]:
    """Joint angles, their last changes, activations and `PAIR_FEATURES`; and the next memory.

    Positions are taken in the palm's frame. No feature changes when the balls swap names, along
    with their targets, so what is learned in one half turn serves the other. Columns of `x` after
    the 86 observations are passed on.
    """
    joints, rest = x[..., :JOINTS], x[..., JOINTS + 24 :]
    origin, axes = palm_frame(xp, palm, joints[..., :3])
    vectors = x[..., JOINTS : JOINTS + 18].reshape(*x.shape[:-1], 6, 3)
    first, second = vectors.take(_FIRST, -2), vectors.take(_SECOND, -2)
    middle = (first + second) / 2
    centre, drift = (middle[..., :1, :] - origin[..., None, :]) @ axes, middle[..., 1:2, :] @ axes
    # Transposed, one observation unpacks into scalars, with which NumPy is ten times as quick.
    (px, vx, tx), (py, vy, ty), (pz, vz, _) = ((first - second) / 2 @ axes).T
    ((cx,), (cy,), _), (last_x, last_y) = centre.T, memory[..., JOINTS:].T
    radius, reach = xp.hypot(px, py) + 1e-9, xp.hypot(tx, ty) + 1e-9
    cos, sin, tx, ty = px / radius, py / radius, tx / reach, ty / reach
    cos2, sin2 = cos * cos - sin * sin, 2 * cos * sin
    gap, turning = xp.arctan2(cos * ty - sin * tx, cos * tx + sin * ty), last_x * ty - last_y * tx
    lead = _within_one(xp, way_round(xp, gap, turning, bias))
    pair = [radius, vx * cos + vy * sin, vy * cos - vx * sin]
    pair += [pz * cos, pz * sin, vz * cos, vz * sin]
    pair += [cos2, sin2, cos2 * cos2 - sin2 * sin2, 2 * cos2 * sin2]
    pair += [lead, turning, reach]
    pair += [y * wave for y in (lead, cx, cy) for wave in (cos2, sin2)]
    begun = xp.array([last_x * last_x + last_y * last_y > 0.5]).T
    blocks = [joints, (joints - memory[..., :JOINTS]) * begun, rest[..., :MUSCLES]]
    blocks += [centre[..., 0, :], drift[..., 0, :], xp.array(pair).T, rest[..., MUSCLES:]]
    return xp.concatenate(blocks, -1), xp.concatenate([joints, xp.array([tx, ty]).T], -1)
