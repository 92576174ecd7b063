"""Checks of the plain arguments that several calls share."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
import xarray as xr

from xunmix.core.fit.model_order import MOST_ENDMEMBERS
from xunmix.errors import UnmixError


def whole_number(name: str, value: object, least: int, most: int | None = None) -> int:
    if not isinstance(value, Integral) or isinstance(value, bool):
        raise UnmixError(f"{name}={value!r} is not a whole number. Pass one, such as {least + 2}.")
    if int(value) < least or (most is not None and int(value) > most):
        allowed = f"at least {least}" if most is None else f"from {least} to {most}"
        raise UnmixError(f"{name}={value} is out of range. It must be {allowed}.")
    return int(value)


def n_endmembers(k: Any) -> int:
    """``k`` as an int. It may be the scalar DataArray that ``count`` gives."""
    if isinstance(k, xr.Dataset) or np.ndim(k):
        raise UnmixError(
            f"k is the number of endmembers, and got a {type(k).__name__}. Map known spectra "
            "with abundances(spectra), or pass them as fixed= to learn the rest."
        )
    return whole_number("k", k.item() if hasattr(k, "item") else k, 2, MOST_ENDMEMBERS)


def flag(name: str, value: object) -> bool:
    if not isinstance(value, bool | np.bool_):
        raise UnmixError(f"{name}={value!r} must be True or False.")
    return bool(value)


def interval_level(value: object) -> float:
    if not isinstance(value, Real) or not 0 < float(value) < 1:
        raise UnmixError(f"interval={value!r} must lie between 0 and 1: use 0.9 for 90%.")
    return float(value)


def one_of(name: str, value: object, choices: Sequence[str]) -> str:
    if not isinstance(value, str) or value not in choices:
        raise UnmixError(
            f"{name}={value!r} is unknown. Choose from {', '.join(map(repr, choices))}."
        )
    return value
