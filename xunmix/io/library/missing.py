"""Values that libraries use to mean "no value"."""

from typing import Literal

import numpy as np

from xunmix.io.library.raw import RawLibrary

Missing = float | Literal["auto"] | None

_CODES = (-999, -9999, -32767, -32768)
_HUGE = 1e30  # the USGS library writes -1.23e34
# Zeros are a code only if the spectra have enough bands, none has too large a share of zeros, and
# a run of them borders on a value above this share (the cliff) of the spectrum's median.
_FEWEST_BANDS = 20
_MOST_ZEROS = 0.4
_CLIFF = 0.2


def mask_missing(raw: RawLibrary, missing: Missing) -> None:
    """Turn the codes for a missing band into NaN, and note it."""
    values = raw.values
    if missing == "auto":
        masked = np.isin(values, _CODES) | (abs(values) > _HUGE)
        if not (raw.declares_missing or masked.any()) and _zeros_mark_gaps(values):
            masked = (values == 0) & values.any(axis=1, keepdims=True)  # shade stays zero
    else:
        masked = values == missing
    if masked.any():
        codes = ", ".join(f"{code:g}" for code in np.unique(values[masked])[:3])
        raw.notes.append(f"Values of {codes} were read as missing bands.")
    values[masked | np.isinf(values)] = np.nan


def _zeros_mark_gaps(values: np.ndarray) -> bool:
    """Whether any row of ``(spectrum, band)`` values drops abruptly to a run of exact zeros.

    True zeros, as between Raman peaks, are approached gently or make up much of a spectrum.
    """
    lit = values[values.any(axis=1)]
    zero = lit == 0
    if not zero.any() or np.isnan(lit).any() or lit.shape[1] < _FEWEST_BANDS:
        return False
    high = abs(lit) > _CLIFF * np.median(abs(lit), axis=1, keepdims=True)
    run = zero[:, :-1] & zero[:, 1:]
    cliff = (high[:, :-2] & run[:, 1:]) | (run[:, :-1] & high[:, 2:])
    return bool(zero.mean(axis=1).max() < _MOST_ZEROS and cliff.any())
