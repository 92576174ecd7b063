"""Which job ``abundances`` does for its arguments: plain, by class, sparse or a result's model."""

from dataclasses import replace
from typing import Any

import xarray as xr

from xunmix import arguments
from xunmix.calls import known_spectra, large_library
from xunmix.calls.maps import is_fit
from xunmix.calls.spatial_prior import check_spatial, has_images
from xunmix.cube.source import Source
from xunmix.errors import UnmixError
from xunmix.result.intact import intact
from xunmix.spectra.align import align_spectra


def abundances(
    source: Source,
    spectra: Any,
    request: known_spectra.Request,
    by: object = None,
    sparse: bool | None = None,
) -> xr.Dataset:
    _check(request, by, sparse)
    spectra = intact(spectra) if is_fit(spectra) else spectra
    keeps_model = is_fit(spectra) and request.constraint is None and request.noise is None
    if keeps_model and by is None and not sparse:
        return known_spectra.apply_result(source, spectra, _with_strength(request, spectra, source))
    aligned = align_spectra(spectra, source.cube, source.layout.band)
    if by is not None:
        return large_library.by_class(source, aligned, request, by)
    if sparse is None and not is_fit(spectra):
        n_bands = (aligned.covered & source.good).sum()
        sparse = len(aligned.names) > known_spectra.most_spectra(
            n_bands, request.constraint or "full"
        )
    if sparse:
        return large_library.sparse(source, aligned, request)
    return known_spectra.plain(source, aligned, _with_strength(request, spectra, source))


def _check(request: known_spectra.Request, by: object, sparse: bool | None) -> None:
    arguments.interval_level(request.interval)
    arguments.whole_number("seed", request.seed, 0)
    for name, value in (("sparse", sparse), ("uncertainty", request.uncertainty)):
        if value is not None:
            arguments.flag(name, value)
    if sparse and by is not None:
        raise UnmixError(
            "by= sums spectra into classes, and sparse=True maps single spectra. Leave one out: "
            "by= takes a large library as it is."
        )


def _with_strength(
    request: known_spectra.Request, spectra: Any, source: Source
) -> known_spectra.Request:
    """The spatial prior as asked, or else as an earlier result had it, if these are images."""
    spatial = request.spatial
    if spatial is None:
        inherits = isinstance(spectra, xr.Dataset) and has_images(source)
        spatial = float(spectra.get("spatial_strength", 0)) if inherits else 0
    return replace(request, spatial=check_spatial(spatial, source))
