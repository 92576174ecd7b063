"""Reference fractions, such as field plots or weighed samples, beside a result's own there."""

from os import PathLike
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import rioxarray
import xarray as xr
from scipy import sparse
from scipy.optimize import linear_sum_assignment

from xunmix.cube.align_pixels import on_pixels_of
from xunmix.cube.footprints import footprints, is_vector, map_axes, read_vector
from xunmix.errors import UnmixError
from xunmix.tiles.progress import compute

_ROUNDING = 0.02  # by which measured fractions may stray from 0 to 1
_LEAST_VALID = 0.5  # of a polygon's pixels, for its mean to stand for it


class Pairs(NamedTuple):
    known: np.ndarray  # (reference, endmember), NaN where it was not measured
    maps: dict[str, np.ndarray]  # the result's (reference, endmember) values there
    names: list[str]  # of the endmembers, with the reference's for those that were paired by it
    notes: list[str]
    averaged: np.ndarray  # (reference,): whether it is a mean over several pixels


class _Places(NamedTuple):
    """Each reference is a weighted mean of some pixels."""

    table: pd.DataFrame  # a row for each reference
    indices: dict[Any, np.ndarray]  # of the pixels, along each dimension
    weights: sparse.csr_array  # (reference, pixel)


def pair_with(
    result: xr.Dataset, reference: Any, names: list[str], fractions: bool = True
) -> Pairs:
    """The reference beside the named maps, the first of which holds the abundances."""
    if isinstance(reference, str | PathLike):
        reference = _read(Path(reference))
    places = _places(result, reference)
    at = {dim: xr.Variable("place", index) for dim, index in places.indices.items()}
    picked = [result[name].variable.isel(at).transpose("place", "endmember") for name in names]
    values = [each.values for each in compute(*picked, description="Reading the references")]
    valid = ~np.isnan(values[0]).any(axis=1)
    weight = places.weights @ valid.astype(float)
    kept = weight > _LEAST_VALID * places.weights.sum(axis=1)
    if not kept.any():
        raise UnmixError("No reference lies on a valid pixel. Check their coordinates.")
    maps = {
        name: (places.weights @ np.where(valid[:, None], each, 0))[kept] / weight[kept, None]
        for name, each in zip(names, values, strict=True)
    }
    labelled = not isinstance(reference, pd.DataFrame)
    known, materials, notes = _by_material(
        result, places.table[kept], maps[names[0]], labelled, fractions
    )
    lost = f"{(~kept).sum()} of {len(kept)} references are not on valid pixels, and were left out."
    rows = ~np.isnan(known).all(axis=1)
    averaged = np.diff(places.weights.indptr)[kept][rows] > 1
    maps = {name: each[rows] for name, each in maps.items()}
    return Pairs(known[rows], maps, materials, notes + [lost] * (not kept.all()), averaged)


def _read(path: Path) -> Any:
    suffix = path.suffix.lower()
    if suffix == ".csv":
        return pd.read_csv(path, sep=None, engine="python", encoding="utf-8-sig")
    if suffix not in (".tif", ".tiff"):
        return read_vector(path)
    image: Any = rioxarray.open_rasterio(path, mask_and_scale=True)
    names = np.atleast_1d(image.attrs.get("long_name", ()))
    image = image.drop_vars("band").rename(band="endmember")
    return image.assign_coords(endmember=names) if len(names) == len(image) else image


def _places(result: xr.Dataset, reference: Any) -> _Places:
    pixel = result["abundances"].isel(endmember=0, drop=True)
    if isinstance(reference, xr.Dataset) and "abundances" in reference:
        reference = reference["abundances"]
    if isinstance(reference, xr.DataArray):
        return _of_map(pixel, reference, result["endmember"].values)
    if not isinstance(reference, pd.DataFrame):
        raise UnmixError(
            f"Cannot take a {type(reference).__name__} as reference. Pass a DataArray shaped like "
            "the abundances, or a DataFrame or GeoDataFrame with a column for each material."
        )
    table, rows = pd.DataFrame(reference), np.arange(len(reference))
    indices, cover = {}, np.ones(len(rows))
    if is_vector(reference):
        found = footprints(reference, result)
        indices = dict(zip(map_axes(result), (found.rows, found.columns), strict=True))
        rows, cover = found.features, found.cover
    for dim in (dim for dim in pixel.dims if dim not in indices):
        indices[dim] = _along(pixel, dim, table, is_vector(reference))[rows]
    inside = np.all([index >= 0 for index in indices.values()], axis=0)
    entries = cover[inside], (rows[inside], np.arange(inside.sum()))
    return _Places(
        table.drop(columns=[*pixel.dims], errors="ignore"),
        {dim: index[inside] for dim, index in indices.items()},
        sparse.csr_array(entries, (len(table), inside.sum())),
    )


def _along(pixel: xr.DataArray, dim: Any, table: pd.DataFrame, placed: bool) -> np.ndarray:
    """Each row's index along ``dim``, or -1: by its column of that name, or else by its index."""
    have = pixel.get_index(dim)
    if dim in table or dim in table.index.names:
        wanted = pd.Index(table[dim] if dim in table else table.index.get_level_values(dim))
    elif len(have) == 1:
        return np.zeros(len(table), int)
    elif sum(size > 1 for size in pixel.shape) == 1 and not placed:
        wanted = table.index
    else:
        raise UnmixError(f"The reference needs a column {dim!r} to say where its rows lie.")
    if have.dtype.kind == "M":
        wanted = pd.to_datetime(wanted)
    if have.dtype.kind not in "fM" or len(have) == 1:
        return have.get_indexer(wanted)
    order = have.argsort()
    reach = np.diff(have[order]).max() / 2
    found = have[order].get_indexer(wanted, method="nearest", tolerance=reach)
    return np.where(found < 0, -1, order[found])


def _of_map(pixel: xr.DataArray, reference: xr.DataArray, names: np.ndarray) -> _Places:
    if "endmember" in reference.coords and "endmember" not in reference.dims:
        reference = reference.expand_dims("endmember")
    lone = [dim for dim in pixel.dims if dim not in reference.dims and pixel.sizes[dim] == 1]
    reference = reference.drop_vars(lone, errors="ignore").expand_dims(lone)
    if {*reference.dims} != {"endmember", *pixel.dims}:
        raise UnmixError(
            f"The reference has the dimensions {reference.dims}, and needs those of the "
            f"abundances: {('endmember', *pixel.dims)}. Put NaN where it is unknown."
        )
    if "endmember" in reference.coords:
        names = reference["endmember"].values
    elif reference.sizes["endmember"] != len(names):
        raise UnmixError("Name the reference's materials, with .assign_coords(endmember=[...]).")
    reference = on_pixels_of(pixel, reference, "The reference", pixel.dims)
    values = reference.transpose(*pixel.dims, "endmember").values
    values = values if pixel.ndim else values[None]
    indices = np.nonzero(~np.isnan(values).all(axis=-1))
    return _Places(
        pd.DataFrame(values[indices], columns=names),
        dict(zip(pixel.dims, indices, strict=False)),
        sparse.eye_array(len(indices[0]), format="csr"),
    )


def _by_material(
    result: xr.Dataset, table: pd.DataFrame, abundances: np.ndarray, labelled: bool, fractions: bool
) -> tuple[np.ndarray, list[str], list[str]]:
    """The (reference, endmember) values, the endmembers' names, and notes.

    Endmembers of a blind fit that have no namesake go with the columns that they follow. A table
    may hold other columns, while all of a ``labelled`` reference are materials.
    """
    names = [str(name) for name in result["endmember"].values]
    columns = {str(name).strip(): table[name] for name in table}
    folded = {name.casefold(): name for name in columns}
    chosen = [name if name in columns else folded.get(name.casefold()) for name in names]
    fits = _holds_fractions if fractions else pd.api.types.is_numeric_dtype
    spare = [n for n in columns if n not in chosen and (labelled or fits(columns[n]))]
    free, notes = [j for j, name in enumerate(chosen) if name is None], []
    if "model" in result.attrs and spare and free and (labelled or len(free) == len(names)):
        found = pd.DataFrame(abundances[:, free], table.index)
        with np.errstate(all="ignore"):
            agreement = np.nan_to_num([found.corrwith(columns[name]) for name in spare])
        for column, place in zip(*linear_sum_assignment(-agreement), strict=True):
            j = free[place]
            notes.append(f"{names[j]} was paired with the reference's {spare[column]}.")
            chosen[j] = names[j] = spare[column]
    unknown = [name for name in spare if name not in chosen]
    if not any(chosen) or (labelled and unknown):
        raise UnmixError(
            f"The reference has {unknown or list(columns)}, and the result has {names}. Name them "
            "alike, with fractions from 0 to 1, and leave out what the result does not map."
        )
    blank = np.full(len(table), np.nan)
    known = np.column_stack(
        [blank if n is None else _numbers(n, columns[n], fractions) for n in chosen]
    )
    notes += [f"The reference's {unknown} name no material, and were left out."] * bool(unknown)
    return known, names, notes


def _holds_fractions(column: pd.Series) -> bool:
    values = column.dropna()
    in_range = column.dtype.kind == "f" and values.between(-_ROUNDING, 1 + _ROUNDING).all()
    return bool(in_range and len(values))


def _numbers(name: str, column: pd.Series, fractions: bool) -> np.ndarray:
    try:
        numbers = column.astype(float)
    except (TypeError, ValueError) as error:
        raise UnmixError(f"The reference's {name!r} must hold numbers: {error}.") from None
    if fractions and numbers.notna().any() and not _holds_fractions(numbers):
        raise UnmixError(
            f"The reference's {name!r} runs from {numbers.min():g} to {numbers.max():g}. Give "
            "fractions from 0 to 1: divide percentages by 100, and put NaN where it is unknown. "
            "To adjust to concentrations, pass units=."
        )
    return numbers.to_numpy()
