"""Maps for a few known spectra, or for an earlier result's model."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from xunmix import arguments
from xunmix.calls.given_noise import given_noise
from xunmix.calls.maps import (
    learned_variables,
    maps_of,
    pixel_sample,
    restore,
    spectral_variables,
)
from xunmix.core.fit.known_endmembers import dependent_spectra, learn_around
from xunmix.core.fit_check.misfits import Reference
from xunmix.core.fit_check.pvalues import FALSE_ALARM_RATE
from xunmix.core.maps import CONSTRAINTS
from xunmix.core.mixing.parameters import Learned
from xunmix.core.numerics.jit import Array
from xunmix.cube.source import Sample, Source
from xunmix.errors import UnmixError
from xunmix.result.build import assemble
from xunmix.result.check_variables import stored_reference
from xunmix.spectra.align import Aligned, endmember_coords, library_scale

MOST_KNOWN = 64
_NOISE_PIXELS = 4096


@dataclass(frozen=True)
class Request:
    """The arguments of ``abundances``."""

    constraint: str | None
    uncertainty: bool | None
    interval: float
    noise: Any
    scale: float | None
    seed: int
    spatial: float | str | None = None


class Known(NamedTuple):
    """Spectra in the cube's units on its used bands, and the pixels that settled both."""

    aligned: Aligned
    sample: Sample
    factor: float
    notes: list[str]

    @property
    def spectra(self) -> Array:
        return self.aligned.values[:, self.sample.used] * self.factor


def meet_cube(source: Source, aligned: Aligned, scale: float | None, seed: int | None) -> Known:
    """Find the used bands and the units. With a seed from a scan, else from a glance."""
    k = len(aligned.names)
    if not (aligned.covered & source.good).any():
        raise UnmixError("The spectra cover only bands that are marked as bad. Check exclude=.")
    if seed is None:
        sample = source.glance(k, aligned.covered)
    else:
        sample = source.sample(_NOISE_PIXELS, seed, k, aligned.covered)
    factor, note = library_scale(aligned.values[:, sample.used], sample.values, scale)
    return Known(aligned, sample, factor, [*aligned.notes, *([note] if note else [])])


def plain(source: Source, aligned: Aligned, request: Request) -> xr.Dataset:
    constraint = arguments.one_of("constraint", request.constraint or "full", CONSTRAINTS)
    if request.noise is not None and request.uncertainty is False:
        raise UnmixError("noise= is for the posterior. Leave it out, or pass uncertainty=True.")
    uncertain = bool(request.uncertainty) or request.noise is not None
    noise = given_noise(request.noise, source)
    aligned = replace(aligned, covered=aligned.covered & noise.covered)
    known = meet_cube(source, aligned, request.scale, request.seed if uncertain else None)
    _require_unique_fractions(known, constraint)
    used, pixels = known.sample.used, known.sample.values
    if uncertain:
        typical = None if noise.by_band is None else noise.by_band[used]
        learned = learn_around(known.spectra, pixels, constraint, typical)
        values = learned_variables(learned, pixels)
    else:
        learned = Learned.plain(known.spectra, constraint, 1.0)
        values = {"endmembers": learned.endmembers, "pixel_sample": pixel_sample(learned, pixels)}
    interval = request.interval if uncertain else None
    values |= maps_of(
        source,
        learned,
        used,
        interval,
        noise.by_value,
        bool(learned.prior.absence.any()),
        request.spatial or 0,
        pixels=pixels[known.sample.n_rare :],
        reference=None if noise.by_band is None else Reference.of_noise(used.sum()),
    )
    return _result(source, known, values, {"constraint": constraint}, interval)


def apply_result(source: Source, result: xr.Dataset, request: Request) -> xr.Dataset:
    spectral = spectral_variables(result, source)
    endmembers = spectral["endmembers"]
    covered = np.isfinite(endmembers).all(axis=0) & np.isfinite(spectral["noise_sd"])
    names = [str(name) for name in result["endmember"].values]
    aligned = Aligned(endmembers, covered, names, endmember_coords(result["endmembers"]), [])
    if not covered.any():
        raise UnmixError("The result's bands and the cube's do not overlap. Check the wavelengths.")
    known = meet_cube(source, aligned, request.scale, None)
    learned = restore(result, spectral, known.sample.used, known.factor)
    _require_unique_fractions(known, learned.constraint)
    uncertain = "abundances_sd" in result if request.uncertainty is None else request.uncertainty
    interval = request.interval if uncertain else None
    values = learned_variables(learned, known.sample.values)
    used, spatial = known.sample.used, request.spatial or 0
    reference = stored_reference(result, spectral, used, known.factor)
    values |= maps_of(
        source, learned, used, interval, None, "presence" in result, spatial, reference=reference
    )
    if uncertain and learned.draws is not None:
        values["endmembers_draws"] = learned.draws.astype(np.float32)
    if "correlated_pixels" in result:
        values["correlated_pixels"] = float(result["correlated_pixels"])
    attrs = {name: result.attrs[name] for name in ("model",) if name in result.attrs}
    return _result(source, known, values, attrs | {"constraint": learned.constraint}, interval)


def _result(
    source: Source, known: Known, values: dict, attrs: dict, interval: float | None
) -> xr.Dataset:
    attrs = {"method": "abundances", **attrs, "scale": float(known.factor)}
    attrs |= {"input_fingerprint": known.sample.fingerprint}
    attrs |= (
        {} if interval is None else {"interval": interval, "false_alarm_rate": FALSE_ALARM_RATE}
    )
    return assemble(
        source,
        known.sample.used,
        known.aligned.names,
        values,
        attrs,
        notes=known.notes,
        endmember_coords=known.aligned.coords,
    )


def most_spectra(n_bands: int, constraint: str) -> int:
    """How many spectra the plain solver takes. A sum of one is worth a band."""
    return min(MOST_KNOWN, n_bands + (constraint == "full"))


def _require_unique_fractions(known: Known, constraint: str) -> None:
    k, n_bands = known.spectra.shape
    library_calls = "For a large library, pass sparse=True or by= with a class column."
    if k > most_spectra(n_bands, constraint):
        raise UnmixError(
            f"{k} spectra are more than {n_bands} shared bands can tell apart, or than the limit "
            f"of {MOST_KNOWN}. Use fewer. {library_calls}"
        )
    dependent = [known.aligned.names[i] for i in dependent_spectra(known.spectra, constraint)]
    if dependent:
        raise UnmixError(
            f"Of the spectra {dependent}, one is a mix or a multiple of the others, or is zero, so "
            f"with constraint={constraint!r} their fractions are not unique. Drop it. "
            + library_calls
        )
