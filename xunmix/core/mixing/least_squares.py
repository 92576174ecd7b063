"""What a pixel says about its abundances before they are held non-negative: a Gaussian.

For whitened endmembers B and a pixel z it is exp(-u |z - aB|^2 / 2) N(sum(a); 1, spread^2), where
u is the pixel's precision. A spread of zero is the sum to one, and infinity leaves the sum free.
"""

from dataclasses import dataclass

import numpy as np

from xunmix.core.numerics.jit import Array


@dataclass(frozen=True)
class LeastSquares:
    """The part that all pixels share.

    B B' alone is singular for a black endmember or for centred spectra, so it is inverted with an
    ``anchor``: a provisional observation of the sum, which conditioning on the sum takes back out.
    """

    endmembers: Array
    anchor: float
    cov: Array

    @classmethod
    def of(cls, endmembers: Array) -> "LeastSquares":
        gram = endmembers @ endmembers.T
        sizes = np.linalg.eigvalsh(gram)
        anchor = 0.0 if sizes[0] > 1e-10 * sizes[-1] else float(sizes.mean() / len(gram)) or 1.0
        # Inverting through the SVD keeps the digits that squaring into the Gram matrix loses.
        anchored = np.column_stack([endmembers, np.full(len(gram), np.sqrt(anchor))])
        left, singular, _ = np.linalg.svd(anchored)
        singular = np.pad(singular, (0, len(gram) - len(singular)))
        root = left / np.maximum(singular, 1e-7 * singular[0])
        return cls(endmembers, anchor, root @ root.T)

    @property
    def estimator(self) -> tuple[Array, Array]:
        """(A, b) such that the anchored mean is ``z @ A + b``."""
        return self.endmembers.T @ self.cov, self.anchor * self.cov.sum(axis=0)

    def given_sum(self, spread: float) -> tuple[Array, Array, Array]:
        """(A, b, cov) at u = 1, such that the mean is ``z @ A + b``."""
        matrix, offset = self.estimator
        if np.isinf(spread) and not self.anchor:
            return matrix, offset, self.cov
        variance = min(spread, 1e3) ** 2
        with_sum = self.cov.sum(axis=0)
        remaining = 1 - self.anchor * variance
        gain = with_sum * remaining / (variance + remaining * with_sum.sum())
        return (
            matrix - np.outer(matrix.sum(axis=1), gain),
            offset + (1 - offset.sum()) * gain,
            self.cov - np.outer(with_sum, gain),
        )
