"""Sorting files into bands, dates and tiles, and labelling the cube that they make."""

from collections import Counter, defaultdict
from collections.abc import Hashable
from typing import Any

import numpy as np
import xarray as xr

from xunmix.cube.bands import BAND_NAME, GOOD_BAND, standard_band_coords
from xunmix.cube.georef import grid_coords, grid_mapping_attrs
from xunmix.cube.label import label_cube
from xunmix.cube.named_bands import band_key, is_ancillary_layer, is_band_name, is_quality_layer
from xunmix.cube.quality import as_quality_coordinate
from xunmix.cube.sensors import SENSORS
from xunmix.errors import UnmixError
from xunmix.io.cube.many.grid import Grid, common_grid
from xunmix.io.cube.many.mosaic import lazy_image
from xunmix.io.cube.many.names import with_band_names, with_dates
from xunmix.io.cube.many.piece import Piece

# The tiles of each layer, under a key for the layer's bands.
Image = dict[Hashable, list[Piece]]


def join_pieces(pieces: list[Piece]) -> xr.DataArray:
    """One lazy ``(band, y, x)`` cube, or ``(band, time, y, x)`` for several dates."""
    pieces = _without_ancillary(with_band_names(with_dates(pieces)))
    sensor, grid = _sensor(pieces), common_grid(pieces)
    dim, images = _images(pieces)
    layers = {_layer(piece): piece for piece in pieces[::-1]}
    keys = list(dict.fromkeys(map(_layer, pieces)))
    for image in images.values():
        _require_complete(image, layers)
    quality = [key for key in keys if is_quality_layer(layers[key].name or "")]
    bands = [key for key in keys if key not in quality]
    if not bands:
        raise UnmixError("These files are all quality layers. Add the files of the bands.")

    def lazy(chosen: list[Hashable]) -> xr.Variable:
        each = [lazy_image([image[key] for key in chosen], grid) for image in images.values()]
        return each[0] if len(each) == 1 else xr.Variable.concat(each, dim).transpose("band", ...)

    coords = _band_coords(list(images.values()), bands) | _pixel_coords(pieces[0], grid)
    coords |= {layers[key].name: as_quality_coordinate(lazy([key])[0]) for key in quality}
    if len(images) > 1:
        coords[dim] = xr.Variable(dim, list(images))
    elif pieces[0].date is not None:
        coords["time"] = xr.Variable((), pieces[0].date)
    attrs = _attrs([piece for piece in pieces if _layer(piece) in bands])
    cube = xr.DataArray(lazy(bands), coords, attrs=attrs | grid_mapping_attrs(coords))
    if sensor is not None:
        return label_cube(cube, sensor=sensor)
    return cube.assign_coords(standard_band_coords(cube, "band"))


def _without_ancillary(pieces: list[Piece]) -> list[Piece]:
    """Leave out the aerosol, temperature and such that a satellite's bands come with."""
    if not any(is_band_name(piece.name or "") for piece in pieces):
        return pieces
    return [piece for piece in pieces if not is_ancillary_layer(piece.name or "")]


def _sensor(pieces: list[Piece]) -> str | None:
    sensors = list(dict.fromkeys(piece.sensor for piece in pieces))
    if any(SENSORS.get(str(sensor)) != SENSORS.get(str(sensors[0])) for sensor in sensors):
        raise UnmixError(
            f"These scenes come from {' and '.join(each or 'other files' for each in sensors)}, "
            "whose bands differ. Open each sensor's scenes apart."
        )
    return sensors[0]


def _layer(piece: Piece) -> Hashable:
    """Equal for the files that hold the same bands."""
    if piece.name is not None:
        return band_key(piece.name)
    for name in ("wavelength", "wavenumber", BAND_NAME):
        if name in piece.cube.coords:
            values = piece.cube[name].values
            # Tiles that went through different programs round their wavelengths differently.
            return tuple(values.round(1) if values.dtype.kind == "f" else values)
    return piece.cube.sizes["band"]


def _images(pieces: list[Piece]) -> tuple[str, dict[Any, Image]]:
    """The dimension that tells the images apart, and each one's layers."""
    undated = [piece for piece in pieces if piece.date is None]
    if undated and len({piece.date for piece in pieces}) > 2:
        raise UnmixError(
            f"{undated[0].path.name} has no date in its name, as the other files have. "
            "Leave it out, or rename it with a date such as 2024-06-01."
        )
    places = [(piece.date, piece.extent, _layer(piece)) for piece in pieces]
    repeated, count = Counter(places).most_common(1)[0]
    if count == len(pieces) > 1 and pieces[0].name is None:
        names = [piece.path.stem for piece in pieces]
        names = names if len(set(names)) == len(names) else [str(piece.path) for piece in pieces]
        return "file", {n: {_layer(piece): [piece]} for n, piece in zip(names, pieces, strict=True)}
    if count > 1:
        same = [str(p.path) for p, place in zip(pieces, places, strict=True) if place == repeated]
        raise UnmixError(
            f"{same[0]} and {same[1]} hold the same bands of the same pixels, and no date in "
            "their names tells them apart. Leave one out, or add dates such as 2024-06-01."
        )
    images: dict[Any, Image] = defaultdict(lambda: defaultdict(list))
    for piece in pieces if undated else sorted(pieces, key=lambda piece: str(piece.date)):
        images[None if undated else piece.date][_layer(piece)].append(piece)
    return "time", images


def _require_complete(image: Image, layers: dict[Hashable, Piece]) -> None:
    """Every layer must be there, on the same pixels."""
    tiles = {piece.extent: piece for layer in image.values() for piece in layer}
    for key, example in layers.items():
        for extent in tiles.keys() - {piece.extent for piece in image.get(key, ())}:
            other = tiles[extent]
            if len(image.get(key, ())) == 1 == len(image[_layer(other)]):
                raise UnmixError(
                    f"{_covers(image[key][0])}, but {_covers(other)}. The bands of one date must "
                    "cover the same pixels and the tiles must have the same bands."
                )
            raise UnmixError(
                f"{other.path.name} has no file of its date and place with the bands of "
                f"{example.path.name} ({_bands(example)}). Add that file, or leave these out."
            )


def _covers(piece: Piece) -> str:
    rows, columns = piece.cube.shape[1:]
    corner = (
        f" from ({piece.transform.c:.10g}, {piece.transform.f:.10g})" if piece.transform else ""
    )
    return f"{piece.path.name} has {_bands(piece)} on {rows} x {columns} pixels{corner}"


def _bands(piece: Piece) -> str:
    centres = piece.cube.coords.get("wavelength")
    span = "" if centres is None else f" from {centres.values[0]:g} to {centres.values[-1]:g} nm"
    return piece.name or f"{piece.cube.sizes['band']} bands{span}"


def _band_coords(images: list[Image], keys: list[Hashable]) -> dict[Hashable, xr.Variable]:
    """The labels that all layers have. A band is good if it is good in every file."""
    firsts = [images[0][key][0] for key in keys]
    coords: dict[Hashable, xr.Variable] = {
        name: xr.Variable.concat([piece.cube[name].variable for piece in firsts], "band")
        for name in ("wavelength", "wavenumber", "fwhm", BAND_NAME)
        if all(name in piece.cube.coords for piece in firsts)
    }
    good = [
        np.all([piece.cube[GOOD_BAND] for image in images for piece in image[key]], axis=0)
        for key in keys
    ]
    coords[GOOD_BAND] = xr.Variable("band", np.concatenate(good))
    names = [piece.name for piece in firsts]
    numbers = np.arange(1, coords[GOOD_BAND].size + 1)
    return coords | {"band": xr.Variable("band", names if all(names) else numbers)}


def _pixel_coords(first: Piece, grid: Grid) -> dict[Hashable, xr.Variable]:
    if grid.transform is not None:
        return grid_coords(grid.transform, first.crs, grid.shape)
    sizes = zip(("y", "x"), grid.shape, strict=True)
    return {dim: xr.Variable(dim, np.arange(size), {"units": "pixel"}) for dim, size in sizes}


def _attrs(pieces: list[Piece]) -> dict[str, str]:
    """The attributes on which all files agree. They must agree on what their values are."""
    first = pieces[0].cube.attrs
    for piece in pieces:
        keys = ("units", "long_name") if piece.sensor else ("units",)
        kinds = [[each.get(key) for key in keys] for each in (first, piece.cube.attrs)]
        if kinds[0] != kinds[1] and (piece.sensor or None not in (*kinds[0], *kinds[1])):
            raise UnmixError(
                f"{pieces[0].path.name} holds {kinds[0][-1]} and {piece.path.name} holds "
                f"{kinds[1][-1]}. Open them apart, and bring them to the same units."
            )
    shared = {k: v for k, v in first.items() if all(p.cube.attrs.get(k) == v for p in pieces)}
    return shared | {"source": f"{first['source']} and {len(pieces) - 1} more"}
