"""The move that makes the chain fast: shift each facet, with the pixels integrated along lines.

Metropolis-Langevin steps act on log r (see ``lines``) and on the log weight of the facet itself.
The endmembers' Jacobian is r_j^-size.
"""

import math

import numpy as np

from xunmix.core.numerics.jit import Array, inner, kernel
from xunmix.core.posterior.moves.lines import aim_lines, lay_lines, line_likelihood, settle_pixels
from xunmix.core.posterior.moves.penalties import SHAPE, fill_grams, log_prior, shrink_limits
from xunmix.core.posterior.moves.workspace import Lines, Priors

_FEWEST_STEPS, _MOST_STEPS = 2, 4


@kernel
def move_facets(
    priors: Priors,
    space: Lines,
    endmembers: Array,
    bounded: Array,
    scaled_abundances: Array,
    pulls: Array,
    weights: Array,
    face_weight: Array,
    tilt: Array,
    roots: Array,
    steps: Array,
    curvatures: Array,
    accepted: Array,
    rng: np.random.Generator,
) -> None:
    """Move each facet in turn, updating the endmembers and abundances in place.

    ``bounded`` (k, band) is ``Bounds.decode`` of the endmembers, and ``pulls`` (k, pixel) is their
    product with the scores. Both are kept in step. The warm-up reads ``accepted`` (facet,) and
    ``curvatures`` (facet, k, k), which is (facet, 0, k) if it is not wanted.
    """
    size, n_pixels = scaled_abundances.shape
    faces = np.empty(n_pixels, np.int64)
    grams, limits = np.empty((2, size, size)), np.empty((size, 2))
    stretch, counts, leans, ratios = np.empty(size), np.empty(size), np.empty(size), np.empty(size)
    for n in range(n_pixels):
        faces[n] = 0
    for j in range(size):
        for n in range(n_pixels):
            faces[n] |= (scaled_abundances[j, n] > 0) << j
    for k in range(size):
        fill_grams(endmembers, priors.right, grams)
        for j in range(size):
            edge, lean, count = 0.0, 0.0, 0
            for m in range(endmembers.shape[1]):
                edge += (endmembers[j, m] - endmembers[k, m]) ** 2
                lean += tilt[j, m] * (endmembers[j, m] - endmembers[k, m])
            for n in range(n_pixels):
                count += faces[n] >> j & 1
            stretch[j] = space.reference_edges[k, j] / math.sqrt(edge) if j != k else 1.0
            counts[j], leans[j] = count, lean
        centre, reach, lines = space.centre, space.reach, space.rows
        aim_lines(k, stretch, faces, space.solid, space.cov, space.keys, space.table, reach)
        lay_lines(
            k, scaled_abundances, pulls, grams[SHAPE], weights, space.sum_precision, faces,
            face_weight[k] > 0, centre, reach, lines,
        )  # fmt: skip
        shrink_limits(bounded[k], bounded, priors.offset, limits)
        accepted[k] = _slide(
            k, priors, space, counts, leans, limits, grams, roots[k], steps[k], face_weight,
            curvatures[k], ratios, rng,
        )  # fmt: skip
        settle_pixels(
            k,
            ratios,
            face_weight[k],
            scaled_abundances,
            faces,
            centre,
            reach,
            lines,
            space.near,
            rng,
        )
        for rows in (endmembers, bounded, pulls):
            for j in range(size):
                shrink = 1 / ratios[j] - 1 if j != k else 0.0
                for m in range(rows.shape[1] if shrink else 0):
                    rows[j, m] += (rows[j, m] - rows[k, m]) * shrink


@inner
def absent_rate(k: int, face_weight: Array, face_volumes: Array) -> float:
    """d log Z / d face_weight[k], where Z, the prior's normaliser, is linear in each weight."""
    size = len(face_weight)
    sums = np.empty(size + 1)
    for order in range(size + 1):
        sums[order] = order == 0
    for j in range(size):
        for order in range(size, 0, -1):
            sums[order] += (j != k) * face_weight[j] * sums[order - 1]
    holding = lacking = 0.0
    for order in range(size):
        holding += sums[order] * face_volumes[order]
        lacking += sums[order - 1] * face_volumes[order] if order else 0.0
    return lacking / (holding + face_weight[k] * lacking)


@inner
def _slide(
    k: int,
    priors: Priors,
    space: Lines,
    counts: Array,
    leans: Array,
    limits: Array,
    grams: Array,
    root: Array,
    step: float,
    face_weight: Array,
    curvature: Array,
    ratios: Array,
    rng: np.random.Generator,
) -> float:
    """Take a few Langevin steps for facet k, and return their mean acceptance probability.

    The new r is left in ``ratios``, and ``face_weight[k]`` is updated. ``counts`` are the numbers
    of pixels that hold each material, and ``leans`` approximate the volume penalty's slope along
    each edge. Steps are taken in whitened coordinates y, with log r = root @ y. At ``step`` = 1
    they would be independent draws.
    """
    size, n_pixels = space.centre.shape
    trial, slope, move = np.empty(size), np.empty(size), np.empty((size, size))
    place, drift = np.empty((2, size)), np.empty((2, size))  # the state, then the proposal
    for i in range(size):
        place[0, i] = place[1, i] = drift[0, i] = 0.0
        for j in range(size):
            move[i, j] = 0.0
    first = face_weight[k]
    share = first * absent_rate(k, face_weight, space.face_volumes)
    n_steps = min(max(int(_FEWEST_STEPS / step**2 + 0.5), _FEWEST_STEPS), _MOST_STEPS)
    rate, current, accepted = 1 - math.sqrt(1 - step * step), 0.0, 0.0
    for attempt in range(n_steps + 1):
        log_ratio = 0.0
        for i in range(size if attempt else 0):
            noise = rng.standard_normal() * (root[i, i] != 0)
            place[1, i] = place[0, i] + drift[0, i] + step * noise
            log_ratio += 0.5 * noise * noise
        value, growth, allowed = 0.0, 1.0, True
        for j in range(size):
            log_r = 0.0
            for i in range(size):
                log_r += root[j, i] * place[1, i]
            if j == k:
                trial[k], move[k, k], growth = 0.0, 1.0, math.exp(log_r)
                value += log_r - first * growth - n_pixels * math.log(1 + share * (growth - 1))
                continue
            trial[j], move[j, j] = math.exp(log_r), math.exp(-log_r)
            move[j, k] = 1 - move[j, j]
            allowed &= limits[j, 0] <= move[j, j] <= limits[j, 1]
            value += (counts[j] - priors.jacobian_bands) * log_r
        if not allowed:
            continue
        value += log_prior(move, grams, priors.lefts, priors.penalties, priors.width)
        value += line_likelihood(
            k, trial, first * growth, space.centre, space.reach, space.rows, space.near,
            slope, curvature[: size * (attempt == 0)],
        )  # fmt: skip
        expected = n_pixels * share * growth / (1 + share * (growth - 1))
        # Each slope is scaled with its edge. A drift that depended on where the steps began
        # would not be reversible.
        for j in range(size):
            slope[j] += (
                counts[j] + leans[j] * move[j, j] if j != k else 1 - first * growth - expected
            )
        length = 0.0
        for i in range(size):
            drift[1, i] = 0.0
            for j in range(size):
                drift[1, i] += rate * root[j, i] * slope[j]
            length += drift[1, i] ** 2
        # The drift is truncated, since on a steep slope it would overshoot at every step.
        cut = min(1.0, step * (3 + math.sqrt(size)) / math.sqrt(length))
        for i in range(size):
            drift[1, i] *= cut
            log_ratio -= 0.5 * ((place[0, i] - place[1, i] - drift[1, i]) / step) ** 2
        chance = math.exp(min(value - current + log_ratio, 0.0)) if attempt else 1.0
        if attempt and not (math.isfinite(value + length) and math.isfinite(chance)):
            continue
        accepted += chance * (attempt > 0)
        if rng.random() < chance:
            current, face_weight[k] = value, first * growth
            for i in range(size):
                place[0, i], drift[0, i], ratios[i] = place[1, i], drift[1, i], trial[i]
    for j in range(len(curvature)):
        curvature[j, j] += counts[j] if j != k else n_pixels * share * (1 - share) + first
    return accepted / n_steps


@kernel
def redraw_face_weight(
    face_weight: Array, face_volumes: Array, totals: Array, draws: Array
) -> None:
    """Gibbs scans of the weights, each of which is a gamma given an auxiliary v ~ Gamma(N, Z).

    ``totals`` and ``draws`` are the (scan, k) standard gamma variates for v and for the weights.
    """
    for scan in range(len(totals)):
        for k in range(len(face_weight)):
            face_weight[k] = draws[scan, k] / (
                1 + totals[scan, k] * absent_rate(k, face_weight, face_volumes)
            )
