"""A library that is stored as an image of one row or one column, with a spectrum in each pixel."""

from xunmix.cube.bands import BAND_NAME, GOOD_BAND, band_centres, band_widths
from xunmix.errors import UnmixError
from xunmix.io import envi_header as envi
from xunmix.io.library import sli
from xunmix.io.library.file import LibraryFile
from xunmix.io.library.raw import RawLibrary


def is_image(file: LibraryFile) -> bool:
    if file.path.suffix.lower() in (".tif", ".tiff"):
        return True
    header = _header(file) if sli.is_sli(file) else {}
    says_library = "library" in envi.header_text(header, "file type").lower()
    return envi.header_integer(header, "bands", 1) > 1 and not says_library


def read_image(file: LibraryFile) -> RawLibrary:
    # The readers of cubes take tables from this package, so they cannot be imported before it.
    from xunmix.io.cube import open_cube

    cube = open_cube(file.path)
    if min(cube.shape[1:]) > 1:
        raise UnmixError(
            f"It is an image of {cube.shape[1]} x {cube.shape[2]} pixels, and a library has one "
            "row or one column. Open it with xunmix.open_cube."
        )
    values = cube.where(cube[GOOD_BAND]).values.reshape(len(cube), -1).T.astype(float)
    names = sli.spectra_names(_header(file), len(values))
    raw = RawLibrary(values, names, declares_missing="NaN" in cube.attrs["decoding"])
    centres, widths = band_centres(cube, "band"), band_widths(cube, "band")
    if centres is not None:
        raw.centres, raw.unit = centres
        raw.widths = None if widths is None else widths.values
    raw.band_names = cube[BAND_NAME].values.tolist() if BAND_NAME in cube.coords else None
    return raw


def _header(file: LibraryFile) -> envi.Header:
    path = sli.find_header(file.path)
    return {} if path is None else envi.read_header(path)
