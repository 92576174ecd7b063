"""The one table of what a result can hold, and the checks that a Dataset is a result."""

from collections.abc import Hashable
from typing import NamedTuple

import xarray as xr

from xunmix.errors import UnmixError

FORMAT_VERSION = 1
FORMAT_ATTRIBUTE = "xunmix_format"

# Placeholders for the cube's own spectral dimension, and for all its other dimensions.
BAND = "<band>"
PIXELS = "<pixels>"


class Variable(NamedTuple):
    dims: tuple[str, ...]
    description: str
    in_cube_units: bool = False


_SPECTRA = ("endmember", BAND)
_MAPS = ("endmember", PIXELS)
_DRAWS = ("chain", "draw")

VARIABLES = {
    "endmembers": Variable(_SPECTRA, "pure spectra", True),
    "endmembers_mode": Variable(_SPECTRA, "posterior mode of the pure spectra", True),
    "endmembers_sd": Variable(_SPECTRA, "standard deviation of the pure spectra", True),
    "endmembers_lower": Variable(_SPECTRA, "lower interval bound of the pure spectra", True),
    "endmembers_upper": Variable(_SPECTRA, "upper interval bound of the pure spectra", True),
    "endmembers_draws": Variable((*_DRAWS, *_SPECTRA), "draws of the pure spectra", True),
    "abundances": Variable(_MAPS, "fraction of each endmember"),
    "abundances_sd": Variable(_MAPS, "standard deviation of the fractions"),
    "abundances_lower": Variable(_MAPS, "lower interval bound of the fractions"),
    "abundances_upper": Variable(_MAPS, "upper interval bound of the fractions"),
    "presence": Variable(_MAPS, "probability that the fraction is above zero"),
    "rmse": Variable((PIXELS,), "root mean square residual over the used bands", True),
    "brightness": Variable((PIXELS,), "brightness relative to the mix of endmembers"),
    "band_used": Variable((BAND,), "whether the band informed the result"),
    "noise_sd": Variable((BAND,), "standard deviation of the noise", True),
    "rhat": Variable(("endmember",), "worst rank-normalised R-hat of the endmember"),
    "ess": Variable(("endmember",), "worst effective sample size of the endmember"),
    "name_before_match": Variable(("endmember",), "name of the endmember before it was matched"),
    "match_angle": Variable(("endmember",), "spectral angle to the library spectrum of this name"),
    "match_probability": Variable(("endmember",), "share of draws closest to that spectrum"),
    "candidate_name": Variable(("endmember", "candidate"), "library spectra, the closest first"),
    "candidate_angle": Variable(("endmember", "candidate"), "spectral angle to the candidate"),
    "candidate_probability": Variable(("endmember", "candidate"), "share of draws closest to it"),
}


def require_result(result: xr.Dataset | xr.DataArray, *names: str) -> xr.Dataset:
    """Return ``result`` if it is a Dataset that holds the named variables."""
    held = result.data_vars if isinstance(result, xr.Dataset) else ()
    missing = [name for name in names if name not in held]
    if missing or not isinstance(result, xr.Dataset):
        raise UnmixError(
            f"This call needs a result Dataset with {', '.join(missing) or 'its variables'}. "
            "Call it on what cube.unmix(k), .nmf(k) or .abundances(spectra) returned."
        )
    return result


def band_dim(result: xr.Dataset) -> Hashable:
    """The spectral dimension of a result."""
    return require_result(result, "band_used")["band_used"].dims[0]
