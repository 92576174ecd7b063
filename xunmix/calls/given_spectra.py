"""The spectra that a user gives to a blind fit, as ``fixed=`` and ``init=``."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from scipy.optimize import linear_sum_assignment

from xunmix.core.fit.known_endmembers import dependent_spectra
from xunmix.core.fit.model_order import MOST_ENDMEMBERS
from xunmix.core.mixing.constraints import FULL
from xunmix.core.numerics.jit import Array
from xunmix.cube.source import Sample, Source
from xunmix.errors import UnmixError
from xunmix.spectra.align import Aligned, align_spectra
from xunmix.spectra.names import unique_names
from xunmix.spectra.units import partial_scale


@dataclass(frozen=True)
class GivenSpectra:
    """Spectra in the cube's units on its used bands. They are empty if none were given."""

    values: Array  # (endmember, used band)
    names: list[str]
    coords: dict[Hashable, xr.Variable]
    notes: list[str]

    @classmethod
    def of(cls, aligned: Aligned | None, sample: Sample) -> "GivenSpectra":
        if aligned is None:
            return cls(sample.values[:0], [], {}, [])
        values = aligned.values[:, sample.used]
        factor, note = partial_scale(values, sample.values)
        notes = [*aligned.notes, *([note] if note else [])]
        return cls(values * factor, aligned.names, aligned.coords, notes)

    def __len__(self) -> int:
        return len(self.values)

    @property
    def n_black(self) -> int:
        """How many are all zeros. They stand for shade, which ``count`` cannot find."""
        return int((~self.values.any(axis=1)).sum())

    def padded_coords(self, k: int) -> dict[Hashable, xr.Variable]:
        """The coordinates of these spectra, blank for the learned ones that follow them."""
        return {name: _padded(coord, k) for name, coord in self.coords.items()}


def align_given(source: Source, *arguments: Any) -> tuple[list[Aligned | None], Array]:
    """Each argument on the cube's bands, and the good bands that all of them cover."""
    aligned = [
        None if spectra is None else align_spectra(spectra, source.cube, source.layout.band)
        for spectra in arguments
    ]
    covered = np.all([source.good, *(each.covered for each in aligned if each)], axis=0)
    if not covered.any():
        raise UnmixError(
            "fixed= and init= leave no band to fit: each is marked as bad, or missing from one of "
            "the spectra. Check exclude= and the spectra's wavelengths."
        )
    return aligned, covered


def check_given(k: int, fixed: GivenSpectra, start: GivenSpectra) -> None:
    if not 2 <= k <= MOST_ENDMEMBERS:
        raise UnmixError(
            f"init= and fixed= make k={k}, and a fit takes 2 to {MOST_ENDMEMBERS} endmembers. "
            "init= needs a spectrum for each; for a large library use abundances()."
        )
    if len(fixed) > k:
        raise UnmixError(f"fixed= has {len(fixed)} spectra, but k={k} counts them too. Raise k.")
    if len(start) not in (0, k):
        raise UnmixError(f"init= has {len(start)} distinct spectra, but k={k}. Give one for each.")
    for name, spectra in (("fixed", fixed), ("init", start)):
        if len(spectra) and len(dependent_spectra(spectra.values, FULL)):
            raise UnmixError(
                f"In {name}=, one spectrum is a mix of the others. Replace or drop it."
            )


def order_and_names(
    endmembers: Array, fixed: GivenSpectra, start: GivenSpectra
) -> tuple[Array, list[str]]:
    """The order of the (endmember, band) spectra in the result, and their names.

    Fixed spectra come first. The rest follow in the order of ``init=``, or else the brightest
    first.
    """
    free = endmembers[len(fixed) :]
    if len(start):
        rank = linear_sum_assignment(-endmembers @ np.linalg.pinv(start.values))[1][len(fixed) :]
        own = [start.names[i] for i in np.sort(rank)]
    else:
        unused = [name for i in range(len(endmembers)) if (name := f"em{i + 1}") not in fixed.names]
        rank, own = -free.mean(axis=1), unused[: len(free)]
    order = np.concatenate([np.arange(len(fixed)), len(fixed) + np.argsort(rank)])
    return order, unique_names(fixed.names + own)


def _padded(coord: xr.Variable, k: int) -> xr.Variable:
    blank, dtype = (np.nan, float) if coord.dtype.kind in "iuf" else ("", str)
    values = np.append(coord.values.astype(dtype), np.full(k - coord.size, blank))
    return xr.Variable("endmember", values, coord.attrs)
