"""Which job ``abundances`` does for its arguments: plain, by class, sparse or a result's model."""

from dataclasses import replace
from typing import Any

import xarray as xr

from xunmix.errors import UnmixError
from xunmix.labelled import checks, known, library
from xunmix.labelled.align import align_spectra
from xunmix.labelled.intact import intact
from xunmix.labelled.learned import is_fit
from xunmix.labelled.source import Source
from xunmix.labelled.spatial import check_spatial, has_images


def abundances(
    source: Source,
    spectra: Any,
    request: known.Request,
    by: object = None,
    sparse: bool | None = None,
) -> xr.Dataset:
    _check(request, by, sparse)
    spectra = intact(spectra) if is_fit(spectra) else spectra
    keeps_model = is_fit(spectra) and request.constraint is None and request.noise is None
    if keeps_model and by is None and not sparse:
        return known.apply_result(source, spectra, _with_strength(request, spectra, source))
    aligned = align_spectra(spectra, source.cube, source.layout.band)
    if by is not None:
        return library.by_class(source, aligned, request, by)
    if sparse is None and not is_fit(spectra):
        n_bands = (aligned.covered & source.good).sum()
        sparse = len(aligned.names) > known.most_spectra(n_bands, request.constraint or "full")
    if sparse:
        return library.sparse(source, aligned, request)
    return known.plain(source, aligned, _with_strength(request, spectra, source))


def _check(request: known.Request, by: object, sparse: bool | None) -> None:
    checks.interval_level(request.interval)
    checks.whole_number("seed", request.seed, 0)
    for name, value in (("sparse", sparse), ("uncertainty", request.uncertainty)):
        if value is not None:
            checks.flag(name, value)
    if sparse and by is not None:
        raise UnmixError(
            "by= sums spectra into classes, and sparse=True maps single spectra. Leave one out: "
            "by= takes a large library as it is."
        )


def _with_strength(request: known.Request, spectra: Any, source: Source) -> known.Request:
    """The spatial prior as asked, or else as an earlier result had it, if these are images."""
    spatial = request.spatial
    if spatial is None:
        inherits = isinstance(spectra, xr.Dataset) and has_images(source)
        spatial = float(spectra.get("spatial_strength", 0)) if inherits else 0
    return replace(request, spatial=check_spatial(spatial, source))
