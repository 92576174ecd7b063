"""Pure-pixel searches. Each takes (pixel, band) values and gives the rows that it chose."""

import numpy as np

from xunmix.core.noise.outliers import lone_outliers
from xunmix.core.numerics.jit import Array
from xunmix.core.numerics.linalg import principal_axes

METHODS = ("vca", "nfindr", "spa")


def pure_pixels(pixels: Array, k: int, method: str, rng: np.random.Generator) -> Array:
    points = plane_points(pixels, k)
    if method == "vca":
        return vertex_components(points, rng)
    chosen = successive_projection(points)
    return largest_simplex(points, chosen) if method == "nfindr" else chosen


def purest_pixels(pixels: Array, k: int, method: str, rng: np.random.Generator) -> Array:
    """The rows that a pure-pixel search picks, once lone outliers are set aside."""
    rows = np.flatnonzero(~lone_outliers(pixels))
    return rows[pure_pixels(pixels[rows], k, method, rng)]


def plane_points(pixels: Array, k: int) -> Array:
    """Scores on the top k - 1 principal components, lifted by a constant."""
    centred = pixels - pixels.mean(axis=0)
    scores = centred @ principal_axes(centred)[1][: k - 1].T
    lift = np.linalg.norm(scores, axis=1).max() or 1.0
    return np.column_stack([scores / lift, np.ones(len(scores))])


def vertex_components(points: Array, rng: np.random.Generator) -> Array:
    """The extreme along random directions at right angles to those found (Nascimento, 2005)."""
    k = points.shape[1]
    found, chosen = np.eye(k)[-1:], []
    for _ in range(k):
        direction = rng.standard_normal(k)
        direction -= np.linalg.pinv(found) @ (found @ direction)
        chosen.append(np.abs(points @ direction).argmax())
        found = points[chosen]
    return np.array(chosen)


def successive_projection(points: Array) -> Array:
    """The longest point, again and again, once those found are projected out (Araujo, 2001)."""
    left, chosen = points.copy(), []
    for _ in range(points.shape[1]):
        lengths = np.einsum("nk,nk->n", left, left)
        chosen.append(lengths.argmax())
        left -= np.outer(left @ left[chosen[-1]], left[chosen[-1]]) / (lengths.max() or 1.0)
    return np.array(chosen)


def largest_simplex(points: Array, chosen: Array) -> Array:
    """Swap vertices for pixels while that enlarges the simplex (Winter, 1999)."""
    chosen = chosen.copy()
    for _ in range(20 * len(chosen)):
        growth = np.abs(points @ np.linalg.pinv(points[chosen]))
        pixel, vertex = np.unravel_index(growth.argmax(), growth.shape)
        if growth[pixel, vertex] <= 1 + 1e-9:
            break
        chosen[vertex] = pixel
    return chosen
