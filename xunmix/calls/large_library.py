"""The steps of ``abundances`` against a library: by class, or sparse."""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from xunmix import arguments
from xunmix.calls.class_labels import group_spectra
from xunmix.calls.given_noise import given_noise
from xunmix.calls.known_spectra import MOST_KNOWN, Known, Request, meet_cube
from xunmix.core.library.class_errors import learn_errors
from xunmix.core.library.classes import pose_classes
from xunmix.core.library.library_maps import ClassMaps, SparseMaps
from xunmix.core.library.problem import Library, band_weights
from xunmix.core.library.pruning import choose_spectra
from xunmix.core.maps import CONSTRAINTS
from xunmix.core.numerics.jit import Array, compilation_notice
from xunmix.cube.source import Source
from xunmix.errors import UnmixError
from xunmix.result.build import assemble, make_maps
from xunmix.spectra.align import Aligned

_CLASS_PIXELS, _SPARSE_PIXELS = 768, 4096
_SECOND_STEP = "pass the result's .endmembers to abundances() with that argument"


def by_class(source: Source, aligned: Aligned, request: Request, by: object) -> xr.Dataset:
    constraint = _constraint(request, "by=", ("scaled", "full"))
    if request.spatial not in (None, 0):
        raise UnmixError(f"by= has no spatial prior. Leave spatial= out, or {_SECOND_STEP}.")
    grouping = group_spectra(aligned, by)
    known, library, noise_sd = _pose(source, aligned, request, constraint, _CLASS_PIXELS)
    pixels = known.sample.values[known.sample.n_rare :]
    uncertain = request.uncertainty is None or bool(request.uncertainty)
    with compilation_notice():
        classes = pose_classes(library, grouping.labels, pixels, constraint == "scaled", noise_sd)
        errors = (
            learn_errors(classes, pixels, request.interval, request.seed) if uncertain else None
        )
    kernel = ClassMaps(classes, errors, constraint, known.sample.used, source.nodata)
    values = make_maps(source, kernel) | {"endmembers": classes.typical_spectra(pixels)}
    attrs = _attrs(known, constraint, request) | {"by": str(grouping.column)}
    attrs |= {"interval": request.interval} if uncertain else {}
    return assemble(
        source,
        known.sample.used,
        grouping.names,
        values,
        attrs,
        notes=[*known.notes, *grouping.notes(uncertain)],
        endmember_coords=grouping.coords(aligned),
    )


def sparse(source: Source, aligned: Aligned, request: Request) -> xr.Dataset:
    name = f"Sparse unmixing (sparse=True, and the default past {MOST_KNOWN} spectra or the bands)"
    constraint = _constraint(request, name, ("full", "scaled", "nonnegative"))
    if request.uncertainty or request.spatial not in (None, 0):
        raise UnmixError(
            f"{name} takes no {'uncertainty' if request.uncertainty else 'spatial'}=. Use by= "
            f"for classes, or unmix without it and then {_SECOND_STEP}."
        )
    known, library, noise_sd = _pose(source, aligned, request, constraint, _SPARSE_PIXELS)
    library = library.summing_to_one() if constraint == "full" else library
    with compilation_notice():
        kept, price = choose_spectra(library, known.sample.values, noise_sd, MOST_KNOWN)
    library = replace(library, spectra=library.spectra[kept])
    kernel = SparseMaps(library, price, constraint, known.sample.used, source.nodata)
    values = make_maps(source, kernel) | {"endmembers": library.spectra}
    names = [aligned.names[place] for place in kept]
    coords = {name: coord[kept] for name, coord in aligned.coords.items()}
    note = f"Sparse unmixing kept {len(kept)} of {len(aligned.names)} spectra: {'; '.join(names)}."
    crowded = (
        f"Pruning reached its limit of {MOST_KNOWN} spectra, so materials may be missing. "
        "Unmix smaller regions, or use by=."
    )
    return assemble(
        source,
        known.sample.used,
        names,
        values,
        _attrs(known, constraint, request),
        notes=[*known.notes, note],
        cautions=[crowded] if MOST_KNOWN == len(kept) < len(aligned.names) else [],
        endmember_coords=coords,
    )


def _constraint(request: Request, job: str, allowed: tuple[str, ...]) -> str:
    """The first that is allowed is the default."""
    constraint = arguments.one_of("constraint", request.constraint or allowed[0], CONSTRAINTS)
    if constraint not in allowed:
        raise UnmixError(f"{job} cannot work with constraint={constraint!r}. Use one of {allowed}.")
    return constraint


def _pose(
    source: Source, aligned: Aligned, request: Request, constraint: str, n_pixels: int
) -> tuple[Known, Library, float | None]:
    """The library in the cube's units, and the noise of its weighted bands if that was given."""
    if np.ndim(request.noise) > 1:
        raise UnmixError(
            "Class and sparse unmixing take one noise for each band, not one for each value. "
            "Pass the noise's median over the pixels."
        )
    noise = given_noise(request.noise, source)
    aligned = replace(aligned, covered=aligned.covered & noise.covered)
    known = meet_cube(source, aligned, request.scale, None)
    # A pixel holds few spectra, so constant bands can go however large the library is.
    sample = source.sample(n_pixels, request.seed, 2, aligned.covered)
    known = known._replace(
        sample=sample._replace(values=np.ascontiguousarray(sample.values, float))
    )
    _require_light(aligned.names, known.spectra, constraint)
    spectra = np.ascontiguousarray(known.spectra)
    if noise.by_band is None:
        return known, Library(spectra, band_weights(known.sample.values)), None
    return known, Library(spectra, 1 / noise.by_band[known.sample.used]), 1.0


def _require_light(names: list[str], spectra: Array, constraint: str) -> None:
    black = [name for name, row in zip(names, spectra, strict=True) if not row.any()]
    if black and (constraint != "full" or len(black) == len(names)):
        raise UnmixError(
            f"The spectra {black} are zero, and cannot be told from a free brightness. Leave them "
            'out with .drop_sel(endmember=[...]), or pass constraint="full" to map them as shade.'
        )


def _attrs(known: Known, constraint: str, request: Request) -> dict[str, Any]:
    attrs = {"method": "abundances", "constraint": constraint, "scale": float(known.factor)}
    return attrs | {"seed": int(request.seed), "input_fingerprint": known.sample.fingerprint}
