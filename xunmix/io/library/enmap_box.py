"""EnMAP-Box's libraries: features of a GeoJSON or GeoPackage, with a spectrum in one field."""

import json
import sqlite3
from contextlib import closing
from typing import Any

import numpy as np

from xunmix.core.pixels.resample import interpolate
from xunmix.errors import UnmixError
from xunmix.io.library.delimited.headings import name_column, unit_in
from xunmix.io.library.file import LibraryFile
from xunmix.io.library.raw import RawLibrary, band_coords

Record = dict[str, Any]


def is_geojson(file: LibraryFile) -> bool:
    return file.head.lstrip().startswith("{") or file.path.suffix.lower() in (".json", ".geojson")


def read_geojson(file: LibraryFile) -> RawLibrary:
    try:
        records = [dict(each["properties"] or {}) for each in json.loads(file.text)["features"]]
    except (ValueError, KeyError, TypeError) as error:
        raise UnmixError(
            "It is JSON, but not a complete GeoJSON collection of features as EnMAP-Box writes. "
            "Save the spectra as a CSV table."
        ) from error
    return _from_records(records, "GeoJSON")


def is_geopackage(file: LibraryFile) -> bool:
    return file.path.suffix.lower() == ".gpkg"


def read_geopackage(file: LibraryFile) -> RawLibrary:
    try:
        uri = f"{file.path.absolute().as_uri()}?mode=ro"
        with closing(sqlite3.connect(uri, uri=True)) as database:
            database.row_factory = sqlite3.Row
            tables = database.execute("SELECT table_name FROM gpkg_contents").fetchall()
            quoted = ('"' + table[0].replace('"', '""') + '"' for table in tables)
            records = [dict(row) for q in quoted for row in database.execute(f"SELECT * FROM {q}")]
    except sqlite3.Error as error:
        raise UnmixError(
            f"It is a GeoPackage whose list of layers is missing or damaged ({error}). Copy it "
            "again, or export the library from EnMAP-Box as GeoJSON."
        ) from error
    return _from_records(
        [{k: v for k, v in r.items() if k != "fid"} for r in records], "GeoPackage"
    )


def _from_records(records: list[Record], kind: str) -> RawLibrary:
    fields = {key: None for record in records for key, cell in record.items() if _profile(cell)}
    if len(fields) != 1:
        raise UnmixError(
            f"It is a {kind} file with {len(fields)} fields of spectral profiles {list(fields)}, "
            "where one belongs. Save one from EnMAP-Box as JSON or text, since binary profiles are "
            "not read; or save the spectra as a CSV table."
        )
    (field,) = fields
    records = [record for record in records if _profile(record.get(field))]
    raw = _on_one_axis([_spectrum(_profile(record[field])) for record in records])
    scalars = [k for r in records for k, cell in r.items() if isinstance(cell, str | int | float)]
    raw.labels = {
        key: ["" if record.get(key) is None else str(record[key]) for record in records]
        for key in dict.fromkeys(scalars)
        if key != field
    }
    named = name_column(list(raw.labels))
    raw.names = [""] * len(records) if named is None else raw.labels.pop(list(raw.labels)[named])
    return raw


def _profile(cell: Any) -> dict:
    """The profile that a cell holds as an object or as JSON text; empty if it holds none."""
    if isinstance(cell, str) and cell.lstrip().startswith("{"):
        try:
            cell = json.loads(cell)
        except ValueError:
            return {}
    return cell if isinstance(cell, dict) and isinstance(cell.get("y"), list) else {}


def _spectrum(profile: dict) -> RawLibrary:
    try:
        lists = {
            key: np.array(profile[key], float) for key in ("y", "x", "bbl") if profile.get(key)
        }
        (count,) = {each.shape for each in lists.values()}
        values = np.where(lists.get("bbl", 1) == 0, np.nan, lists["y"]).reshape(1, *count)
    except (ValueError, TypeError, KeyError) as error:
        raise UnmixError(
            "A profile's x, y and bbl must be lists of numbers of one length. Correct it."
        ) from error
    return RawLibrary(values, [], lists.get("x"), unit_in(str(profile.get("xUnit", ""))))


def _on_one_axis(spectra: list[RawLibrary]) -> RawLibrary:
    """The spectra as one library, on every wavelength that any of them has."""
    first = spectra[0]
    if all(
        (each.values.shape, each.unit) == (first.values.shape, first.unit)
        and np.array_equal(np.asarray(each.centres), np.asarray(first.centres))
        for each in spectra
    ):
        first.values = np.concatenate([each.values for each in spectra])
        return first
    axes = [band_coords(each).get("wavelength") for each in spectra]
    grids = [axis.values for axis in axes if axis is not None]
    if len(grids) < len(axes):
        raise UnmixError("Its profiles have different bands, and not all have wavelengths.")
    union = np.unique(np.concatenate(grids))
    rows = [
        interpolate(each.values, grid, union) for each, grid in zip(spectra, grids, strict=True)
    ]
    return RawLibrary(np.concatenate(rows), [], union, "nm")
