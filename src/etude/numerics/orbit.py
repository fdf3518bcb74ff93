"""Two balls that circle a point on the palm, as MyoSuite's 86 Baoding observations show them.

A `palm` holds the hand's geometry with all joints at zero, in world coordinates: the `axes` of
the forearm's three hinges (3, 3), their `anchors` followed by the orbit's centre (4, 3), and the
palm's `orientation` (3, 3). Lengths are in metres. Leading axes of other arrays are batch.
"""

import numpy as np

from etude.numerics.arrays import Array, Namespace, Weights

JOINTS, MUSCLES = 23, 39
OBSERVATIONS = JOINTS + 24 + MUSCLES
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
_LEVI_CIVITA = np.cross(np.eye(3)[:, None], np.eye(3), axisc=1)


def palm_frame(xp: Namespace, palm: Weights, angles: Array) -> tuple[Array, Array]:
    """The orbit's centre (..., 3) and the palm's axes as columns (..., 3, 3), from the hinges."""
    cross = xp.tensordot(palm["axes"], _LEVI_CIVITA.astype(palm["axes"].dtype), 1)
    sin, cos = (f(angles)[..., None, None] for f in (xp.sin, xp.cos))
    turns = xp.eye(3, dtype=cross.dtype) + sin * cross + (1 - cos) * (cross @ cross)
    centre, rotation = palm["anchors"][0], None
    for k in range(3):
        rotation = turns[..., k, :, :] if rotation is None else rotation @ turns[..., k, :, :]
        centre = centre + rotation @ (palm["anchors"][k + 1] - palm["anchors"][k])
    return centre, rotation @ palm["orientation"]


def way_round(xp: Namespace, gap: Array, turning: Array, bias: float) -> Array:
    """The angle to turn by, to close a `gap` to targets that move by `turning` radians a step.

    It is quicker to go back and meet targets that are far ahead than to chase them. So the turn
    lies from `bias` more than half a turn backwards to `bias` less than half a turn forwards.
    """
    shift = bias * xp.clip(turning / 0.015, -1, 1)
    return gap - 2 * np.pi * xp.round((gap + shift) / (2 * np.pi))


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
    first, second = vectors[..., (0, 1, 4), :], vectors[..., (2, 3, 5), :]
    centre = ((first[..., :1, :] + second[..., :1, :]) / 2 - origin[..., None, :]) @ axes
    drift = (first[..., 1:2, :] + second[..., 1:2, :]) / 2 @ axes
    half = (first - second) / 2 @ axes
    (px, py, pz), (vx, vy, vz), (tx, ty, _) = (
        [half[..., i, k] for k in range(3)] for i in range(3)
    )

    radius, reach = xp.hypot(px, py) + 1e-9, xp.hypot(tx, ty) + 1e-9
    cos, sin, tx, ty = px / radius, py / radius, tx / reach, ty / reach
    cos2, sin2 = cos * cos - sin * sin, 2 * cos * sin
    last_joints, last_x, last_y = memory[..., :JOINTS], memory[..., -2], memory[..., -1]
    gap, turning = xp.arctan2(cos * ty - sin * tx, cos * tx + sin * ty), last_x * ty - last_y * tx
    lead = xp.clip(way_round(xp, gap, turning, bias), -1, 1)
    pair = [radius, vx * cos + vy * sin, vy * cos - vx * sin]
    pair += [pz * cos, pz * sin, vz * cos, vz * sin]
    pair += [cos2, sin2, cos2 * cos2 - sin2 * sin2, 2 * cos2 * sin2]
    pair += [lead, turning, reach]
    pair += [
        y * wave for y in (lead, centre[..., 0, 0], centre[..., 0, 1]) for wave in (cos2, sin2)
    ]

    begun = (last_x * last_x + last_y * last_y > 0.5)[..., None]
    blocks = [joints, (joints - last_joints) * begun, rest[..., :MUSCLES]]
    blocks += [centre[..., 0, :], drift[..., 0, :], xp.stack(pair, -1), rest[..., MUSCLES:]]
    return xp.concatenate(blocks, -1), xp.concatenate([joints, xp.stack([tx, ty], -1)], -1)
