"""The steps of ``abundances`` against a library: by class, or sparse."""

from dataclasses import replace
from typing import Any

import numpy as np
import xarray as xr

from xunmix.calls.class_labels import group_spectra
from xunmix.calls.given_noise import given_noise
from xunmix.calls.known_spectra import MOST_KNOWN, Known, meet_cube
from xunmix.calls.mixing import require_plain
from xunmix.calls.options import AbundanceOptions
from xunmix.core.library.class_errors import learn_errors
from xunmix.core.library.classes import make_classes
from xunmix.core.library.library_maps import ClassMaps, SparseMaps
from xunmix.core.library.problem import Library, band_weights
from xunmix.core.library.pruning import choose_spectra
from xunmix.core.mixing.constraints import CONSTRAINTS, FULL, SCALED, Constraint
from xunmix.core.numerics.jit import Array, compilation_notice
from xunmix.cube.source import Source
from xunmix.errors import UnmixError
from xunmix.result.build import assemble, make_maps
from xunmix.spectra.align import Aligned

_CLASS_PIXELS, _SPARSE_PIXELS = 768, 4096
_SECOND_STEP = "pass the result's .endmembers to abundances() with that argument"


def by_class(source: Source, aligned: Aligned, options: AbundanceOptions, by: object) -> xr.Dataset:
    constraint = _constraint(options, "by=", SCALED, normalised=True)
    if options.spatial not in (None, 0):
        raise UnmixError(f"by= has no spatial prior. Leave spatial= out, or {_SECOND_STEP}.")
    grouping = group_spectra(aligned, by)
    known, library, noise_sd = _prepare(source, aligned, options, constraint, _CLASS_PIXELS)
    pixels = known.sample.values[known.sample.n_rare :]
    uncertain = options.uncertainty is None or bool(options.uncertainty)
    with compilation_notice():
        classes = make_classes(
            library, grouping.labels, pixels, constraint.has_brightness, noise_sd
        )
        errors = (
            learn_errors(classes, pixels, options.interval, options.seed) if uncertain else None
        )
    kernel = ClassMaps(classes, errors, constraint, known.sample.used, source.nodata)
    values = make_maps(source, kernel) | {"endmembers": classes.typical_spectra(pixels)}
    attrs = _attrs(known, constraint, options) | {"by": str(grouping.column)}
    attrs |= {"interval": options.interval} if uncertain else {}
    return assemble(
        source,
        known.sample.used,
        grouping.names,
        values,
        attrs,
        notes=[*known.notes, *grouping.notes(uncertain)],
        endmember_coords=grouping.coords(aligned),
    )


def sparse(source: Source, aligned: Aligned, options: AbundanceOptions) -> xr.Dataset:
    name = f"Sparse unmixing (sparse=True, and the default past {MOST_KNOWN} spectra or the bands)"
    constraint = _constraint(options, name, FULL, normalised=False)
    if options.uncertainty or options.spatial not in (None, 0):
        raise UnmixError(
            f"{name} takes no {'uncertainty' if options.uncertainty else 'spatial'}=. Use by= "
            f"for classes, or unmix without it and then {_SECOND_STEP}."
        )
    known, library, noise_sd = _prepare(source, aligned, options, constraint, _SPARSE_PIXELS)
    library = library.summing_to_one() if constraint.fixed_sum else library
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
        _attrs(known, constraint, options),
        notes=[*known.notes, note],
        cautions=[crowded] if MOST_KNOWN == len(kept) < len(aligned.names) else [],
        endmember_coords=coords,
    )


def _constraint(
    options: AbundanceOptions, job: str, default: Constraint, normalised: bool
) -> Constraint:
    """The solver for libraries needs abundances that are non-negative, and classes a sum of one."""
    constraint = options.constraint_or(default)
    able = [
        each.name
        for each in dict.fromkeys([default, *CONSTRAINTS.values()])
        if each.nonnegative and (each.normalised or not normalised)
    ]
    if constraint.name not in able:
        raise UnmixError(
            f"{job} cannot work with constraint={constraint.name!r}. Use one of {tuple(able)}."
        )
    return constraint


def _prepare(
    source: Source,
    aligned: Aligned,
    options: AbundanceOptions,
    constraint: Constraint,
    n_pixels: int,
) -> tuple[Known, Library, float | None]:
    """The library in the cube's units. The noise of its weighted bands is 1 if given, else None."""
    require_plain(options.mixing, "Class and sparse unmixing")
    if np.ndim(options.noise) > 1:
        raise UnmixError(
            "Class and sparse unmixing take one noise for each band, not one for each value. "
            "Pass the noise's median over the pixels."
        )
    noise = given_noise(options.noise, source)
    aligned = replace(aligned, covered=aligned.covered & noise.covered)
    known = meet_cube(source, aligned, options.scale, None)
    # A pixel holds few spectra, so k=2 lets constant bands be dropped for any size of library.
    sample = source.sample(n_pixels, options.seed, 2, aligned.covered)
    known = known._replace(
        sample=sample._replace(values=np.ascontiguousarray(sample.values, float))
    )
    _require_light(aligned.names, known.spectra, constraint)
    spectra = np.ascontiguousarray(known.spectra)
    if noise.by_band is None:
        return known, Library(spectra, band_weights(known.sample.values)), None
    return known, Library(spectra, 1 / noise.by_band[known.sample.used]), 1.0


def _require_light(names: list[str], spectra: Array, constraint: Constraint) -> None:
    """Refuse spectra of zeros, unless the sum is fixed and they can stand for shade."""
    black = [name for name, row in zip(names, spectra, strict=True) if not row.any()]
    if black and (not constraint.fixed_sum or len(black) == len(names)):
        raise UnmixError(
            f"The spectra {black} are zero, and cannot be told from a free brightness. Leave them "
            'out with .drop_sel(endmember=[...]), or pass constraint="full" to map them as shade.'
        )


def _attrs(known: Known, constraint: Constraint, options: AbundanceOptions) -> dict[str, Any]:
    attrs = {"method": "abundances", "constraint": constraint.name, "scale": float(known.factor)}
    return attrs | {"seed": int(options.seed), "input_fingerprint": known.sample.fingerprint}
