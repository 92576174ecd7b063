"""Which job ``abundances`` does for its arguments: plain, by class, sparse or a result's model."""

from dataclasses import replace
from typing import Any

import xarray as xr

from xunmix import arguments
from xunmix.calls import known_spectra, large_library
from xunmix.calls.options import AbundanceOptions
from xunmix.calls.spatial_prior import check_spatial, has_images
from xunmix.core.mixing.constraints import FULL
from xunmix.cube.source import Source
from xunmix.errors import UnmixError
from xunmix.result.intact import intact
from xunmix.result.parameters import is_fit
from xunmix.spectra.align import align_spectra


def abundances(
    source: Source,
    spectra: Any,
    options: AbundanceOptions,
    by: object = None,
    sparse: bool | None = None,
) -> xr.Dataset:
    _check(options, by, sparse)
    spectra = intact(spectra) if is_fit(spectra) else spectra
    keeps_model = is_fit(spectra) and options.constraint is None and options.noise is None
    if keeps_model and options.mixing.is_plain and by is None and not sparse:
        return known_spectra.apply_result(source, spectra, _with_strength(options, spectra, source))
    aligned = align_spectra(spectra, source.cube, source.layout.band)
    if by is not None:
        return large_library.by_class(source, aligned, options, by)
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
