"""Writing spectra as CSV and as an ENVI spectral library."""

import csv
import io
import os
import textwrap
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote

import numpy as np
import xarray as xr

from xunmix.cube.bands import standard_band_coords
from xunmix.cube.named_bands import band_names, is_band_name
from xunmix.errors import UnmixError
from xunmix.files import atomic_write, local_output, writing
from xunmix.io.library.delimited.headings import NAMED
from xunmix.io.library.delimited.spreadsheet import protect
from xunmix.io.library.sli import BAND_NAMES, EXACT_NAMES, LABELS
from xunmix.spectra.align import endmember_coords
from xunmix.spectra.table import as_spectra

_ENVI_UNITS = {"wavelength": "Nanometers", "wavenumber": "Wavenumber"}
_ENVI_SAFE = str.maketrans(",{};=", " ()  ")


def write_csv(source: xr.DataArray | xr.Dataset, path: str | os.PathLike[str]) -> None:
    """Write one spectrum in each row; see ``result.unmix.to_csv``."""
    spectra = as_spectra(source)
    labels = [("name", spectra["endmember"].values.tolist()), *_labels(spectra).items()]
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t" if Path(path).suffix.lower() == ".tsv" else ",")
    writer.writerow([*(protect(heading) for heading, _ in labels), *_band_headings(spectra)])
    for place, values in enumerate(spectra.values.tolist()):
        cells = ("" if np.isnan(value) else repr(value) for value in values)
        writer.writerow([*(protect(column[place]) for _, column in labels), *cells])
    # Without the byte-order mark, Excel garbles every name that is not ASCII.
    _create({local_output(path): text.getvalue().encode("utf-8-sig")})


def write_sli(source: xr.DataArray | xr.Dataset, path: str | os.PathLike[str]) -> None:
    """Write an ENVI spectral library and its header; see ``result.unmix.to_sli``."""
    data = local_output(path)
    if data.suffix.lower() != ".sli":
        raise UnmixError(f"The name of an ENVI library ends in .sli, and {data.name!r} does not.")
    spectra = as_spectra(source)
    lines = ["ENVI", *(f"{key} = {value}" for key, value in _header(spectra).items()), ""]
    values = spectra.values.astype("<f8").tobytes()
    _create({data: values, data.with_suffix(".hdr"): "\n".join(lines).encode()})


def _labels(spectra: xr.DataArray) -> dict[str, list[str]]:
    coords = endmember_coords(spectra)
    return {str(name): [str(cell) for cell in each.values] for name, each in coords.items()}


def _band_headings(spectra: xr.DataArray) -> list[str]:
    coords = standard_band_coords(spectra, spectra.dims[1])
    axis = coords.get("wavelength", coords.get("wavenumber"))
    if axis is None:
        if names := band_names(spectra, spectra.dims[1]):
            return [
                protect(name if all(map(is_band_name, names)) else NAMED + name) for name in names
            ]
        return [f"band {number}" for number in range(1, spectra.shape[1] + 1)]
    centres, unit = np.nan_to_num(axis.values).tolist(), axis.attrs["units"]
    if unit == "nm" and min(centres) >= 150:  # bare numbers suit other programs best
        return [repr(centre) for centre in centres]
    return [f"{chr(39) * (centre < 0)}{centre!r} {unit}" for centre in centres]


def _header(spectra: xr.DataArray) -> dict[str, object]:
    names = spectra["endmember"].values.tolist()
    safe = [" ".join(name.translate(_ENVI_SAFE).split()) or "_" for name in names]
    header: dict[str, object] = {
        "samples": spectra.shape[1],
        "lines": spectra.shape[0],
        "bands": 1,
        "header offset": 0,
        "file type": "ENVI Spectral Library",
        "data type": 5,
        "interleave": "bsq",
        "byte order": 0,
        "data ignore value": "NaN",
        "spectra names": "{\n " + ",\n ".join(safe) + "}",
    }
    coords = standard_band_coords(spectra, spectra.dims[1])
    for axis in _ENVI_UNITS.keys() & coords.keys():
        header["wavelength units"] = _ENVI_UNITS[axis]
        header["wavelength"] = _braced(map(repr, coords[axis].values.tolist()))
    if "fwhm" in coords:
        header["fwhm"] = _braced(map(repr, coords["fwhm"].values.tolist()))
    if bands := band_names(spectra, spectra.dims[1]):
        header[BAND_NAMES] = _encoded(bands)
    if safe != names:
        header[EXACT_NAMES] = _encoded(names)
    if labels := _labels(spectra):
        header[LABELS] = _encoded(labels)
        header |= {f"{LABELS} {n}": _encoded(cells) for n, cells in enumerate(labels.values(), 1)}
    return header


def _encoded(texts: Iterable[str]) -> str:
    return _braced(quote(text or " ", safe="") for text in texts)


def _braced(items: Iterable[str]) -> str:
    lines = textwrap.wrap(", ".join(items), 78, break_long_words=False, break_on_hyphens=False)
    return "{\n " + "\n ".join(lines) + "}"


def _create(files: dict[Path, bytes]) -> None:
    """Write new files: all of them or none."""
    created = []
    try:
        for path, content in files.items():
            with writing(path):
                path.parent.mkdir(parents=True, exist_ok=True)
                with atomic_write(path, replace=False) as draft:
                    draft.write_bytes(content)
            created.append(path)
    except BaseException:
        for path in created:
            path.unlink()
        raise
