"""The pixels' part in a facet's move: each is integrated along a line, then put back on it.

For the facet opposite vertex k, the other vertices slide along their edges,
w_j' = w_k + (w_j - w_k) / r_j. The cone at vertex k is unchanged, and so is a line that crosses
the facet within the pixel's face. A point of the line has a_j' = r_j a_j. The pixel contributes the
Jacobian of its r_j, and its posterior mass on the line: the normal mass of the part within the new
simplex, plus an atom where the line meets the facet, if k can be absent.
"""

import math

import numpy as np

from xunmix.core.numerics.jit import Array, helper, inner
from xunmix.core.numerics.truncated_normal import FAR, ROOT_TWO_PI, draw_between, scaled_mass
from xunmix.core.posterior.moves.gibbs_abundances import direction_slot

# Rows of ``lines``. A pixel is centre + t * reach, with t standard normal between LOWER and UPPER,
# and NOW is its present t. A facet that cuts the line below FLOOR has no effect. MASS and FALL are
# the line's ``scaled_mass``, with MASS negative until it is needed. Under the moved facet,
# abundance k is HEIGHT + t * RISE.
LOWER, UPPER, FLOOR, MASS, FALL, NOW, HEIGHT, RISE = range(8)
LINE_ROWS = 8
# Used in place of FAR where the facet has an atom, which outweighs the normal's tail by the inverse
# of the noise.
_FAR_ATOM = 8.0


@inner
def aim_lines(
    k: int,
    stretch: Array,
    faces: Array,
    solid: Array,
    cov: Array,
    keys: Array,
    table: Array,
    reach: Array,
) -> None:
    """Write the direction of each pixel's line across facet k to the (k, pixel) ``reach``.

    ``stretch`` is each edge's reference length over its present one, which keeps the direction
    fixed among the spectra whatever the move does. A line changes only k and the pixel's ``solid``
    materials, since a nearly absent one would reach zero at once and cut it short.
    """
    size, n_pixels = reach.shape
    whole, direction = (1 << size) - 1, np.empty(size)
    for n in range(-1, n_pixels):
        others = 0 if n < 0 else faces[n] & ~(1 << k)
        face = (others & solid[n] or others or whole) | 1 << k
        if n >= 0 and face == whole:
            continue
        slot, own = direction_slot(cov, keys, table, face, k), 0.0
        for j in range(size):
            direction[j] = table[slot, k, j] * stretch[j]
            own += table[slot, k, j] - direction[j]
        direction[k] += own
        for j in range(size):  # the first turn fills in the interior's direction for all
            for pixel in range(max(n, 0), n_pixels if n < 0 else n + 1):
                reach[j, pixel] = direction[j]


@inner
def lay_lines(
    k: int,
    scaled_abundances: Array,
    pulls: Array,
    gram: Array,
    weights: Array,
    sum_precision: float,
    faces: Array,
    has_atom: bool,
    centre: Array,
    reach: Array,
    lines: Array,
) -> None:
    """Centre each line on the pixel's conditional mean, and scale it to unit variance.

    A pixel that holds only k has no line, which an infinite FLOOR marks.
    """
    size, n_pixels = scaled_abundances.shape
    along, curve, total = lines[NOW], lines[MASS], lines[FALL]
    shortfall, turned = lines[HEIGHT], lines[RISE]
    for n in range(n_pixels):
        along[n], curve[n], total[n], shortfall[n] = 0.0, 0.0, 0.0, 1.0
        lines[LOWER, n], lines[UPPER, n] = -math.inf, math.inf
    for i in range(size):
        for n in range(n_pixels):
            turned[n] = 0.0
        for j in range(size):
            factor = gram[i, j]
            for n in range(n_pixels):
                turned[n] += factor * reach[j, n]
        for n in range(n_pixels):
            along[n] += reach[i, n] * pulls[i, n] - turned[n] * scaled_abundances[i, n]
            curve[n] += reach[i, n] * turned[n]
        for n in range(n_pixels):
            total[n] += reach[i, n]
            shortfall[n] -= scaled_abundances[i, n]
    for n in range(n_pixels):
        turned[n] = 1 / math.sqrt(weights[n] * curve[n] + sum_precision * total[n] ** 2)
        along[n] = -(weights[n] * along[n] + sum_precision * total[n] * shortfall[n]) * turned[n]
    for j in range(size):
        for n in range(n_pixels):
            reach[j, n] *= turned[n]
            centre[j, n] = scaled_abundances[j, n] - along[n] * reach[j, n]
        if j != k:
            for n in range(n_pixels):
                limit = -centre[j, n] / reach[j, n]
                lower, upper = lines[LOWER, n], lines[UPPER, n]
                lines[LOWER, n] = limit if (reach[j, n] > 0) & (limit > lower) else lower
                lines[UPPER, n] = limit if (reach[j, n] < 0) & (limit < upper) else upper
    far = _FAR_ATOM if has_atom else FAR
    for n in range(n_pixels):
        floor = max(lines[LOWER, n], min(lines[UPPER, n], 0.0) - far)
        lines[FLOOR, n], lines[MASS, n] = floor if faces[n] != 1 << k else math.inf, -1.0


@inner
def _place_facet(ratios: Array, centre: Array, reach: Array, lines: Array, near: Array) -> int:
    """Fill HEIGHT and RISE. List in ``near`` the pixels that the facet cuts, and count them."""
    size, n_pixels = centre.shape
    height, rise = lines[HEIGHT], lines[RISE]
    for n in range(n_pixels):
        height[n] = rise[n] = 0.0
    for j in range(size):
        factor = 1 - ratios[j]
        for n in range(n_pixels):
            height[n] += factor * centre[j, n]
            rise[n] += factor * reach[j, n]
    count = 0
    for n in range(n_pixels):
        near[count] = n
        cut = (rise[n] <= 0) | (height[n] + lines[FLOOR, n] * rise[n] < 0)
        count += cut & (lines[FLOOR, n] < math.inf)
    return count


@helper
def _part_within(
    height: float, rise: float, lower: float, upper: float
) -> tuple[float, float, float, bool]:
    """The bounds on t within the simplex, the t at the facet, and whether that is a bound."""
    wall = -height / rise
    meets = lower < wall < upper
    if rise > 0:
        return max(lower, wall), upper, wall, meets
    return lower, min(upper, wall), wall, meets


@inner
def line_likelihood(
    k: int,
    ratios: Array,
    face_weight: float,
    centre: Array,
    reach: Array,
    lines: Array,
    near: Array,
    slope: Array,
    curvature: Array,
) -> float:
    """The log of the lines' share of mass that lies within the moved facet. ``ratios[k]`` is 0.

    ``slope`` (k,) gets its derivatives by log r, and at index k by the log face weight. Minus the
    second derivatives are added to ``curvature`` (k, k), unless that is empty.
    """
    size, total, product = len(ratios), 0.0, 1.0
    rate = np.empty(size)
    for j in range(size):
        slope[j] = 0.0
    for place in range(_place_facet(ratios, centre, reach, lines, near)):
        n = near[place]
        rise = lines[RISE, n]
        lower, upper, wall, meets = _part_within(
            lines[HEIGHT, n], rise, lines[LOWER, n], lines[UPPER, n]
        )
        if not lower < upper:
            return -math.inf
        if lines[MASS, n] < 0:
            lines[MASS, n], lines[FALL, n] = scaled_mass(lines[LOWER, n], lines[UPPER, n])
        mass, fall = scaled_mass(lower, upper)
        if meets and (face_weight > 0 or wall > -4.5):
            inverse = 1 / abs(rise)
            weight, edge = face_weight * inverse, math.exp(fall - 0.5 * wall * wall) / ROOT_TWO_PI
            mass += weight * edge
            hazard = edge / mass
            absent, push = weight * hazard, hazard * (1 + weight * wall)
            for j in range(size):
                rate[j] = ratios[j] * (centre[j, n] + wall * reach[j, n]) * inverse
                slope[j] += absent * ratios[j] * reach[j, n] * inverse - push * rate[j]
            slope[k] += absent
            if len(curvature):
                bend = min(absent + push * (push - wall), 1.0)
                _add_curvature(curvature, k, rate, bend, absent * (wall - push), absent)
        total += lines[FALL, n] - fall
        product *= mass / lines[MASS, n]
        if not 1e-200 < product < 1e200:
            total, product = total + math.log(product), 1.0
    return total + math.log(product)


@helper
def _add_curvature(
    curvature: Array, k: int, rate: Array, bend: float, across: float, absent: float
) -> None:
    for i in range(len(rate)):
        for j in range(len(rate)):
            curvature[i, j] += bend * rate[i] * rate[j]
        curvature[i, k] += across * rate[i]
        curvature[k, i] += across * rate[i]
    curvature[k, k] -= absent * (1 - absent)


@inner
def settle_pixels(
    k: int,
    ratios: Array,
    face_weight: float,
    scaled_abundances: Array,
    faces: Array,
    centre: Array,
    reach: Array,
    lines: Array,
    near: Array,
    rng: np.random.Generator,
) -> None:
    """Redraw the pixels near the moved facet along their lines, and restate all abundances."""
    size, n_pixels = scaled_abundances.shape
    _place_facet(ratios, centre, reach, lines, near)
    for n in range(n_pixels):
        if lines[FLOOR, n] == math.inf:
            continue
        rise, now = lines[RISE, n], lines[NOW, n]
        lower, upper, wall, meets = _part_within(
            lines[HEIGHT, n], rise, lines[LOWER, n], lines[UPPER, n]
        )
        # MASS was worked out for every pixel that any placing of the facet came near.
        if lines[MASS, n] < 0 and faces[n] >> k & 1 and lower < now < upper:
            continue
        if face_weight > 0 and meets:
            mass, fall = scaled_mass(lower, upper)
            atom = face_weight / abs(rise) * math.exp(fall - 0.5 * wall * wall) / ROOT_TWO_PI
            if rng.random() * (atom + mass) < atom:
                lines[NOW, n], faces[n] = wall, faces[n] & ~(1 << k)
                continue
        lines[NOW, n], faces[n] = draw_between(rng, lower, upper), faces[n] | 1 << k
    for j in range(size):
        factor = ratios[j]
        start, step = (lines[HEIGHT], lines[RISE]) if j == k else (centre[j], reach[j])
        for n in range(n_pixels):
            moved = (start[n] + lines[NOW, n] * step[n]) * (1.0 if j == k else factor)
            moved = max(moved, 1e-300) if faces[n] >> j & 1 else 0.0
            scaled_abundances[j, n] = (
                scaled_abundances[j, n] if lines[FLOOR, n] == math.inf else moved
            )
