"""A call's mixing law and nuisance terms, set up on the cube's used bands."""

import numpy as np

from xunmix.core.mixing.space import LinearSpace, Mixing
from xunmix.core.numerics.jit import Array
from xunmix.cube.bands import standard_band_coords
from xunmix.cube.source import Sample, Source
from xunmix.errors import UnmixError


def linear_space(source: Source, mixing: Mixing, sample: Sample) -> tuple[LinearSpace, Sample]:
    """The space in which mixing is linear, and the sampled pixels that the law can hold."""
    coords = standard_band_coords(source.cube, source.layout.band)
    positions = np.asarray(
        coords.get("wavelength", coords.get("wavenumber", range(len(sample.used))))
    )
    space = mixing.on_bands(positions[sample.used].astype(float))
    held = np.asarray(np.isfinite(space.coordinates(sample.values)).all(axis=1))
    if held.all():
        return space, sample
    if not held.any():
        raise UnmixError(
            f"Every sampled pixel has a value that {space.law.name} mixing cannot hold. Check the "
            "cube's units, or drop bands with label(exclude=...)."
        )
    position = sample.position[held] if len(sample.position) else sample.position
    return space, sample._replace(
        values=sample.values[held], position=position, n_rare=int(held[: sample.n_rare].sum())
    )


def given_coordinates(space: LinearSpace, spectra: Array) -> Array:
    """The coordinates of a user's (endmember, band) spectra."""
    coordinates = space.coordinates(spectra)
    if not np.isfinite(coordinates).all():
        raise UnmixError(
            f"The given spectra, which run from {spectra.min():.3g} to {spectra.max():.3g}, have "
            f"values that {space.law.name} mixing cannot hold. Check their units, or drop bands."
        )
    return coordinates


def require_plain(mixing: Mixing | LinearSpace, job: str) -> None:
    if not mixing.is_plain:
        raise UnmixError(f"{job} works only with linear mixing and no nuisance term. Leave it out.")
