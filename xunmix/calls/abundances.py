"""Which job ``abundances`` does for its arguments: plain, by class, sparse or a result's model."""

from dataclasses import replace
from typing import Any

import xarray as xr

from xunmix import arguments
from xunmix.calls import classes, known_spectra, large_library
from xunmix.calls.brightness import was_chosen
from xunmix.calls.options import AbundanceOptions
from xunmix.calls.spatial_prior import check_spatial, has_images
from xunmix.core.mixing.constraints import FULL
from xunmix.core.mixing.space import Mixing
from xunmix.cube.source import Source
from xunmix.errors import UnmixError
from xunmix.result.adjusted import adjusted_like, unadjusted
from xunmix.result.by_mass import by_mass_like
from xunmix.result.concentrations import calibrated_like
from xunmix.result.derived import with_shade
from xunmix.result.intact import intact
from xunmix.result.parameters import is_fit, stored_constraint
from xunmix.spectra.align import align_spectra


def abundances(
    source: Source,
    spectra: Any,
    options: AbundanceOptions,
    by: object = None,
    sparse: bool | None = None,
    shade: bool | None = None,
) -> xr.Dataset:
    _check(options, by, sparse)
    is_result = isinstance(spectra, xr.Dataset) and {"endmembers", "band_used"} <= {*spectra}
    spectra = intact(spectra) if is_result else spectra
    keeps_model = is_result and options.is_auto and options.noise is None
    if keeps_model and _keeps_mixing(options.mixing, spectra) and by is None and not sparse:
        result = _apply(source, unadjusted(spectra), options, sparse)
        result = adjusted_like(result, spectra, options.interval)
        result = calibrated_like(by_mass_like(result, spectra), spectra, options.interval)
    else:
        result = _unmix(source, spectra, options, by, sparse)
    shade = keeps_model and "shade" in spectra if shade is None else arguments.flag("shade", shade)
    return with_shade(result) if shade else result


def _keeps_mixing(mixing: Mixing, result: xr.Dataset) -> bool:
    """Whether the call asks for no other law or baseline than the result's."""
    keeps_law = mixing.candidate is not None or "mixing_law" not in result.attrs
    keeps_baseline = mixing.seeks_baseline or "nuisance_basis" not in result
    return mixing.is_plain and keeps_law and keeps_baseline


def _apply(
    source: Source, result: xr.Dataset, options: AbundanceOptions, sparse: bool | None
) -> xr.Dataset:
    """The result's own model on this cube."""
    if is_fit(result):
        return known_spectra.apply_result(source, result, _with_strength(options, result, source))
    if "by" in result.attrs:
        return classes.apply_classes(source, result, _with_strength(options, result, source))
    if "sparse_price" in result and sparse is None and not (options.uncertainty or options.spatial):
        return large_library.apply_sparse(source, result, options)
    if not (was_chosen(result) and stored_constraint(result, FULL).fixed_sum):
        options = replace(options, constraint=result.attrs.get("constraint"))
    return _unmix(source, result, options, None, sparse)


def _unmix(
    source: Source, spectra: Any, options: AbundanceOptions, by: object, sparse: bool | None
) -> xr.Dataset:
    aligned = align_spectra(spectra, source.cube, source.layout.band)
    if by is not None:
        return classes.by_class(source, aligned, _with_strength(options, None, source), by)
    if sparse is None and not is_fit(spectra):
        n_bands = (aligned.covered & source.good).sum()
        sparse = len(aligned.names) > known_spectra.most_spectra(
            n_bands, options.constraint_or(FULL)
        )
    if sparse:
        return large_library.sparse(source, aligned, options)
    return known_spectra.plain(source, aligned, _with_strength(options, spectra, source))


def _check(options: AbundanceOptions, by: object, sparse: bool | None) -> None:
    arguments.interval_level(options.interval)
    arguments.whole_number("seed", options.seed, 0)
    for name, value in (("sparse", sparse), ("uncertainty", options.uncertainty)):
        if value is not None:
            arguments.flag(name, value)
    if sparse and by is not None:
        raise UnmixError(
            "by= sums spectra into classes, and sparse=True maps single spectra. Leave one out: "
            "by= takes a large library as it is."
        )


def _with_strength(options: AbundanceOptions, spectra: Any, source: Source) -> AbundanceOptions:
    """The options with ``spatial`` settled: as asked, or as an earlier result had it."""
    spatial = options.spatial
    if spatial is None:
        inherits = isinstance(spectra, xr.Dataset) and has_images(source)
        spatial = float(spectra.get("spatial_strength", 0)) if inherits else 0
    return replace(options, spatial=check_spatial(spatial, source))
