"""The move that makes the chain fast: shift one facet, with the pixels integrated along lines.

For the facet opposite vertex k, the other vertices slide along their edges,
w_j' = w_k + (w_j - w_k) / r_j. A pixel that holds k keeps its place, so a_j' = r_j a_j, and is
integrated along a line that the move leaves unchanged: it contributes the normal mass of the
line's part within the new simplex, and the Jacobian of its r_j. A pixel that lacks k lies on the
facet and moves with it, which is quadratic in 1 / r. The endmembers' Jacobian is r_j^-size.
"""

import math

import numpy as np

from xunmix.core.jit import Array, helper, kernel
from xunmix.core.normal import FAR, ROOT_TWO_PI, draw_between, scaled_mass
from xunmix.core.sampler.pixels import direction_slot

# Rows of ``lines``. A pixel is centre + t * reach with t standard normal, within LOWER and UPPER.
LOWER, UPPER, FLOOR, MASS, FALL, NOW, HEIGHT, RISE = range(8)
LINE_ROWS = 8


@kernel
def lay_lines(
    k: int,
    amounts: Array,
    pulls: Array,
    gram: Array,
    weights: Array,
    sum_precision: float,
    stretch: Array,
    faces: Array,
    cov: Array,
    keys: Array,
    table: Array,
    centre: Array,
    reach: Array,
    lines: Array,
) -> None:
    """Give each pixel that holds k and another material its line. The rest get an infinite floor.

    ``stretch`` is each edge's reference length over its present one, which fixes the line's
    direction among the spectra whatever the move does.
    """
    size, n_pixels = amounts.shape
    for n in range(n_pixels):
        face = faces[n] if faces[n] >> k & 1 and faces[n] != 1 << k else (1 << size) - 1
        slot, own = direction_slot(cov, keys, table, face, k), 0.0
        for j in range(size):
            reach[j, n] = table[slot, k, j] * stretch[j]
            own += table[slot, k, j] - reach[j, n]
        reach[k, n] += own
    along, curve, total, shortfall, turned = (
        lines[NOW],
        lines[MASS],
        lines[FALL],
        lines[HEIGHT],
        lines[RISE],
    )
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
            along[n] += reach[i, n] * pulls[i, n] - turned[n] * amounts[i, n]
            curve[n] += reach[i, n] * turned[n]
        for n in range(n_pixels):
            total[n] += reach[i, n]
            shortfall[n] -= amounts[i, n]
    for n in range(n_pixels):
        turned[n] = 1 / math.sqrt(weights[n] * curve[n] + sum_precision * total[n] ** 2)
        along[n] = -(weights[n] * along[n] + sum_precision * total[n] * shortfall[n]) * turned[n]
    for j in range(size):
        for n in range(n_pixels):
            reach[j, n] *= turned[n]
            centre[j, n] = amounts[j, n] - along[n] * reach[j, n]
        if j != k:
            for n in range(n_pixels):
                limit = -centre[j, n] / reach[j, n]
                lower, upper = lines[LOWER, n], lines[UPPER, n]
                lines[LOWER, n] = limit if (reach[j, n] > 0) & (limit > lower) else lower
                lines[UPPER, n] = limit if (reach[j, n] < 0) & (limit < upper) else upper
    for n in range(n_pixels):
        on_line = (faces[n] >> k & 1 == 1) & (faces[n] != 1 << k)
        floor = max(lines[LOWER, n], min(lines[UPPER, n], 0.0) - FAR)
        lines[FLOOR, n], lines[MASS, n] = floor if on_line else math.inf, -1.0


@kernel
def place_facet(ratios: Array, centre: Array, reach: Array, lines: Array, near: Array) -> int:
    """Along each line a_k' = HEIGHT + t * RISE. List the pixels that its zero can matter to."""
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
def _interval(lines: Array, n: int) -> tuple[float, float, float]:
    """A line's part within the simplex, and where it crosses the facet."""
    wall = -lines[HEIGHT, n] / lines[RISE, n]
    if lines[RISE, n] > 0:
        return max(lines[LOWER, n], wall), lines[UPPER, n], wall
    return lines[LOWER, n], min(lines[UPPER, n], wall), wall


@kernel
def line_likelihood(
    ratios: Array,
    centre: Array,
    reach: Array,
    lines: Array,
    near: Array,
    slope: Array,
    curvature: Array,
) -> float:
    """The log of the mass that the facet leaves, and its slope in log r. ``ratios[k]`` is 0.

    A Gauss-Newton curvature is added to ``curvature``, unless that is empty.
    """
    size, total, product = len(ratios), 0.0, 1.0
    rate = np.empty(size)
    for j in range(size):
        slope[j] = 0.0
    for place in range(place_facet(ratios, centre, reach, lines, near)):
        n = near[place]
        lower, upper, wall = _interval(lines, n)
        if not lower < upper:
            return -math.inf
        if lines[MASS, n] < 0:
            lines[MASS, n], lines[FALL, n] = scaled_mass(lines[LOWER, n], lines[UPPER, n])
        mass, fall = scaled_mass(lower, upper)
        total += lines[FALL, n] - fall
        product *= mass / lines[MASS, n]
        if not 1e-200 < product < 1e200:
            total, product = total + math.log(product), 1.0
        if wall == lower and wall > -4.5:
            hazard = math.exp(fall - 0.5 * wall * wall) / (ROOT_TWO_PI * mass)
            inverse = 1 / lines[RISE, n]
            for j in range(size):
                rate[j] = ratios[j] * (centre[j, n] + wall * reach[j, n]) * inverse
                slope[j] -= hazard * rate[j]
            for i in range(len(curvature)):
                for j in range(size):
                    curvature[i, j] += min(hazard * (hazard - wall), 1.0) * rate[i] * rate[j]
    return total + math.log(product)


@kernel
def settle_pixels(
    k: int,
    ratios: Array,
    amounts: Array,
    pulls: Array,
    centre: Array,
    reach: Array,
    lines: Array,
    near: Array,
    rng: np.random.Generator,
) -> None:
    """Put the pixels back on their lines under the moved facet. Those far from it stay put."""
    size, n_pixels = amounts.shape
    place_facet(ratios, centre, reach, lines, near)
    for n in range(n_pixels):
        if lines[FLOOR, n] == math.inf:
            continue
        lower, upper, _ = _interval(lines, n)
        # MASS was worked out for every pixel that any placing of the facet came near.
        if lines[MASS, n] >= 0 or not lower < lines[NOW, n] < upper:
            lines[NOW, n] = draw_between(rng, lower, upper)
        t = lines[NOW, n]
        for j in range(size):
            if amounts[j, n] > 0:
                amounts[j, n] = max(ratios[j] * (centre[j, n] + t * reach[j, n]), 1e-300)
        amounts[k, n] = max(lines[HEIGHT, n] + t * lines[RISE, n], 1e-300)
    for j in range(size):
        if j != k:
            shrink = 1 / ratios[j]
            for n in range(n_pixels):
                pulls[j, n] = pulls[k, n] + (pulls[j, n] - pulls[k, n]) * shrink
