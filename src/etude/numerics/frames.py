"""A free body's orientation and velocity as the body itself would sense them."""

from collections.abc import Mapping

import numpy as np

from etude.numerics.arrays import Array, Namespace, Weights


def rotation_form() -> Array:
    """The tensor F, of shape (4, 4, 3, 3), for which a unit quaternion q = (w, x, y, z) has the
    rotation matrix R[i, j] = sum over a and b of q[a] q[b] F[a, b, i, j]."""
    form, eye = np.zeros((4, 4, 3, 3)), np.eye(3)
    form[0, 0] = eye
    for a in range(3):
        form[0, a + 1] = 2 * np.cross(eye[a], eye).T
        for b in range(3):
            form[a + 1, b + 1] = 2 * np.outer(eye[a], eye[b]) - eye * (a == b)
    return form


def in_trunk_frame(xp: Namespace, arrays: Weights, columns: Mapping[str, int], x: Array) -> Array:
    """Replace a free joint's quaternion and linear velocity by values that turn with its body.

    Args:
        arrays: `rotation`, of shape (16, 9), maps the quaternion's products to the body's rotation
            matrix. `attitude`, of shape (9, 4), picks the tilt and the heading from that matrix.
        columns: Where the `quaternion` and the later `velocity` begin in a row of `x`.
        x: Observations, of shape (..., n). The result has the same shape.
    """
    q, v, rows = columns["quaternion"], columns["velocity"], x.shape[:-1]
    quaternion, velocity = x[..., q : q + 4], x[..., v : v + 3]
    products = (quaternion[..., :, None] * quaternion[..., None, :]).reshape(*rows, 16)
    rotation = products @ arrays["rotation"]
    local = (rotation.reshape(*rows, 3, 3) * velocity[..., :, None]).sum(-2)
    parts = x[..., :q], rotation @ arrays["attitude"], x[..., q + 4 : v], local, x[..., v + 3 :]
    return xp.concatenate(parts, -1)
