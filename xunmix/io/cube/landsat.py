"""A Landsat scene: one file for each band, and an ``MTL.txt`` that lists and scales them."""

import re
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np
import xarray as xr

from xunmix.cube.sensors import SENSORS, THERMAL_FROM
from xunmix.errors import UnmixError
from xunmix.io.cube.blocks import RawCube, decoded
from xunmix.io.cube.decoding import Decoding
from xunmix.io.cube.many.piece import Piece
from xunmix.io.cube.request import reading

_FIELD = re.compile(r'^\s*(\w+)\s*=\s*"?(.*?)"?\s*$', re.M)
_FILL = 0

Fields = dict[str, str]


def is_metadata(source: str) -> bool:
    return source.lower().endswith("mtl.txt") and "://" not in source


def scene_pieces(path: Path, read: Callable[[str], tuple[RawCube, xr.DataArray]]) -> list[Piece]:
    """The bands that see the ground in sunlight, as far as they are there, and ``QA_PIXEL``."""
    if not path.is_file():
        raise UnmixError(f"There is no file {path}. Check the path.")
    with reading(path):
        # At level 2, the same keys come again further down with the values of level 1.
        fields = dict(reversed(_FIELD.findall(path.read_text("utf-8", errors="replace"))))
        sensor = _sensor(fields, path)
        date = np.datetime64(fields["DATE_ACQUIRED"], "ns")
        keys = {name: f"FILE_NAME_BAND_{name[1:]}" for name in _surface_bands(sensor)}
        listed = {
            name: path.with_name(Path(fields[key]).name)
            for name, key in (keys | {"QA_PIXEL": "FILE_NAME_QUALITY_L1_PIXEL"}).items()
            if key in fields
        }
        files = {name: file for name, file in listed.items() if file.is_file()}
        if len(files.keys() & keys) < 2:
            raise UnmixError(
                f"{path} lists band files, such as {next(iter(listed.values()), path).name}, "
                "that are not beside it. Unpack them into its folder, under their own names."
            )
        pieces = []
        for name, file in files.items():
            piece = replace(Piece.of(*read(str(file))), name=name, date=date, sensor=sensor)
            pieces.append(_scaled(piece, fields, name[1:]) if name in keys else piece)
    return pieces


def _sensor(fields: Fields, path: Path) -> str:
    sensor = fields.get("SPACECRAFT_ID", "").lower().replace("_", "-")
    if sensor not in SENSORS or fields.get("SENSOR_ID") == "MSS":
        raise UnmixError(
            f"{path} is not the metadata of a TM, ETM+ or OLI scene from 2012's processing or "
            "later. Open the band files as a list instead."
        )
    return sensor


def _surface_bands(sensor: str) -> list[str]:
    return [
        name
        for name, band in SENSORS[sensor].items()
        if band.centre < THERMAL_FROM and band.common_names not in ("pan", "cirrus")
    ]


def _scaled(piece: Piece, fields: Fields, number: str) -> Piece:
    """A band in reflectance, or in radiance if the metadata give no more."""
    kind = "REFLECTANCE" if f"REFLECTANCE_MULT_BAND_{number}" in fields else "RADIANCE"
    gain, offset = (float(fields[f"{kind}_{step}_BAND_{number}"]) for step in ("MULT", "ADD"))
    attrs = {"long_name": "surface reflectance"}
    if kind == "RADIANCE":
        attrs = {"long_name": "radiance", "units": "W m-2 sr-1 um-1"}
    elif not fields.get("PROCESSING_LEVEL", "").startswith("L2"):
        sun = np.sin(np.radians(float(fields["SUN_ELEVATION"])))
        gain, offset, attrs = (
            gain / sun,
            offset / sun,
            {"long_name": "top-of-atmosphere reflectance"},
        )
    # A band that states a scale of its own has had it applied on reading.
    is_counts = not re.search("times|plus", piece.cube.attrs["decoding"])
    decoding = Decoding(gain, offset, (_FILL,)) if is_counts else Decoding()
    stamp = (*piece.blocks.stamp, decoding.fingerprint())
    blocks = replace(piece.blocks, read=decoded(piece.blocks.read, decoding), stamp=stamp)
    attrs |= {"format": "Landsat scene", "decoding": "as the MTL file states for each band"}
    return replace(piece, blocks=blocks, cube=piece.cube.assign_attrs(attrs))
