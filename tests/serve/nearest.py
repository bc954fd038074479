"""The built-in model, worked out independently."""

import numpy as np


def _vectors():
    state, values = 1, []
    for _ in range(8192 * 32):
        state = state * 48271 % (2**31 - 1)
        values.append(state % 2001 / 1000 - 1)
    return np.reshape(values, (8192, 32))


VECTORS = _vectors()


def queries(rng, rows=1):
    return {"queries": rng.uniform(-1, 1, (rows, 32)).astype(np.float32)}


def check_nearest(inputs, indices, distances):
    """Compares distances, since two vectors may be too close to tell apart."""
    asked = inputs["queries"].astype(np.float64)
    exact = (asked**2).sum(1)[:, None] - 2 * asked @ VECTORS.T + (VECTORS**2).sum(1)
    nearest = np.sort(np.partition(exact, 5)[:, :5])
    assert indices.shape == distances.shape == nearest.shape
    np.testing.assert_allclose(distances, nearest, atol=1e-4)
    np.testing.assert_allclose(np.take_along_axis(exact, indices, 1), nearest, atol=1e-4)


def check_reply(inputs, reply):
    check_nearest(inputs, reply.output("indices"), reply.output("distances"))
