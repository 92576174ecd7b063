"""Point maps: each pixel's best abundances."""

import math

import numpy as np

from xunmix.core.fit_check.pvalues import FitCheck
from xunmix.core.maps.kernel import Gaps
from xunmix.core.mixing.linear import LeastSquares
from xunmix.core.mixing.parameters import FittedModel
from xunmix.core.numerics.jit import Array, kernel
from xunmix.core.numerics.linalg import affine
from xunmix.core.numerics.pivoting import solve_nonnegative
from xunmix.core.pixels.projection import Projector

_BATCH = 256
_FEW_BANDS = 16  # Twice as many such pixels still fit the cache, which halves Python's share.


class PointMaps:
    """The best abundances under the constraint, with the residual."""

    strip_pixels = 8192
    check: FitCheck | None = None

    def __init__(self, model: FittedModel, used: Array, nodata: tuple[float, ...]) -> None:
        self.model, endmembers = model, model.vertices
        centre = endmembers.mean(axis=0)
        rows = np.concatenate([endmembers, model.encoder])
        self.projector = Projector.spanning(rows, centre, used, nodata)
        self.mean_sum = model.prior.mean_sum()
        self.squares = LeastSquares.of(model.whitened)
        matrix, offset, self.cov = self.squares.given_sum(model.prior.brightness_sd)
        self.to_mean = self.from_scores(matrix, offset)
        size = len(model.encoder)
        self.to_whitened = self.from_scores(np.eye(size), np.zeros(size))
        basis, centre = self.projector.basis[:, used], self.projector.centre[used]
        self.mix_scores = endmembers @ basis.T / self.projector.unit
        self.centre_scores = basis @ centre / self.projector.unit
        if len(used) <= _FEW_BANDS:
            self.strip_pixels *= 2
        self.per_band = self.projector.unit / math.sqrt(endmembers.shape[1])
        self.layers: dict[str, int | None] = {"abundances": len(endmembers), "rmse": None}
        if model.constraint.has_brightness:
            self.layers["brightness"] = None

    def from_scores(self, matrix: Array, offset: Array) -> tuple[Array, Array]:
        """Restate a linear function of the whitened pixel as one of the projector's scores."""
        on_scores, constant = self.projector.linear(matrix.T @ self.model.encoder)
        return on_scores, constant + offset

    def light(self, scores: Array) -> Array:
        """The size of each pixel's errors over the typical pixel's."""
        return self.model.light(affine(scores, *self.to_whitened))

    def mean(self, scores: Array, to_mean: tuple[Array, Array]) -> Array:
        """The (pixel, endmember) means by that linear function, under any prior on the light."""
        mean = affine(scores, *to_mean)
        if self.model.light_scaling is not None:
            mean -= self.model.light_scaling.shift(self.light(scores), self.cov)
        return mean

    def solve(self, scores: Array) -> Array:
        """The best (pixel, endmember) scaled abundances, from (pixel, score) values."""
        mean = self.mean(scores, self.to_mean)
        return (
            solve_nonnegative(mean, self.cov[None]) if self.model.constraint.nonnegative else mean
        )

    def project(self, strip: Array) -> tuple[Array, Array]:
        """The projector's ``scores`` and ``left``, with scores of zero at invalid pixels."""
        scores, left = self.projector(strip)
        invalid = np.isnan(left)
        if invalid.any():
            scores[invalid] = 0
        return scores, left

    def finish(self, scaled_abundances: Array, scores: Array, left: Array) -> Array:
        """(layer, pixel) abundances, rmse and, if the constraint has one, brightness."""
        scaled = self.model.constraint.has_brightness
        out = np.empty(
            (scaled_abundances.shape[1] + 1 + scaled, len(scaled_abundances)), np.float32
        )
        _write(
            scaled_abundances,
            scores,
            left,
            self.mix_scores,
            self.centre_scores,
            self.per_band,
            scaled,
            out,
        )
        if scaled:
            out[-1] /= self.mean_sum
        return out

    def __call__(self, strip: Array, *others: Array, gaps: Gaps | None = None) -> Array:
        scores, left = self.project(strip)
        return self.finish(self.solve(scores), scores, left)


@kernel
def _write(
    scaled_abundances: Array,
    scores: Array,
    left: Array,
    mix_scores: Array,
    centre_scores: Array,
    per_band: float,
    scaled: bool,
    out: Array,
) -> None:
    """Fill the layers of ``PointMaps.finish``. A NaN in ``left`` spreads to all of them.

    Pixels go in batches along the last axis, since loops over a few endmembers are too short for
    SIMD.
    """
    k = scaled_abundances.shape[1]
    amounts, work = np.empty((k, _BATCH)), np.empty((3, _BATCH))
    energy, total, residual = work[0], work[1], work[2]
    for first in range(0, len(left), _BATCH):
        count, rest = min(_BATCH, len(left) - first), left[first:]
        batch, observed = scaled_abundances[first:], scores[first:]
        for p in range(count):
            energy[p], total[p] = rest[p], 0 * rest[p]
        for j in range(k):
            for p in range(count):
                amounts[j, p] = batch[p, j]
                total[p] += batch[p, j]
        for r in range(len(centre_scores)):
            for p in range(count):
                residual[p] = observed[p, r] + centre_scores[r]
            for j in range(k):
                score = mix_scores[j, r]
                for p in range(count):
                    residual[p] -= amounts[j, p] * score
            for p in range(count):
                energy[p] += residual[p] * residual[p]
        for j in range(k):
            row = out[j, first:]
            for p in range(count):
                if not scaled:
                    row[p] = amounts[j, p] + 0 * total[p]
                else:  # A pixel whose best mix is black gets equal abundances.
                    row[p] = 1 / k if total[p] <= 0 else amounts[j, p] / total[p]
        row = out[k, first:]
        for p in range(count):
            row[p] = math.sqrt(energy[p]) * per_band
        row = out[-1, first:]
        for p in range(count * scaled):
            row[p] = total[p]
