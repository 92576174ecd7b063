import os

import numpy as np
import pytest
import rioxarray
from numpy.testing import assert_allclose, assert_array_equal
from sample_files import ROTATED, UPRIGHT, WAVELENGTHS, counts, create_tiff, write_envi

from xunmix.cube.georef import find_transform
from xunmix.errors import UnmixError
from xunmix.io.cube import blocks, open_cube

BESIDE = "wavelength = {.4505, .5505, .6505, .8505}\nreflectance scale factor = 100"


@pytest.mark.filterwarnings("ignore:Scales differ")
def test_tiles_scales_nodata_and_place(tmp_path, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_BYTES", 4 * 4 * 16 * 32)
    values = counts("i2", (4, 20, 40))
    tiles = {"tiled": True, "blockxsize": 16, "blockysize": 16}
    with create_tiff(tmp_path / "a.tif", values, nodata=7, **tiles) as file:
        file.scales, file.offsets = [1, 2, 3, 4], [0.5] * 4
    cube = open_cube(tmp_path / "a.tif")
    assert cube.chunks == ((4,), (16, 4), (32, 8))
    with rioxarray.open_rasterio(tmp_path / "a.tif", masked=True) as plain:
        assert_allclose(cube, plain * np.reshape([1, 2, 3, 4], (4, 1, 1)) + 0.5)
        assert_array_equal(cube.x, plain.x)
    assert (cube.rio.crs.to_epsg(), cube.rio.transform()) == (32632, UPRIGHT)


def test_a_rotated_grid_and_a_mask_band(tmp_path):
    with create_tiff(tmp_path / "a.tif", counts(), ROTATED) as file:
        file.write_mask(counts()[0] > 3)
    cube = open_cube(tmp_path / "a.tif")
    assert find_transform(cube, "y", "x").almost_equals(ROTATED, 1e-9)
    assert_array_equal(cube.isnull().all("band"), counts()[0] <= 3)


@pytest.mark.parametrize("source", ["tags", "imagery", "names", "list"])
def test_wavelengths_inside_the_file(tmp_path, source):
    with create_tiff(tmp_path / "a.tif", counts()) as file:
        for index, centre in enumerate(WAVELENGTHS, 1):
            if source == "tags":
                file.update_tags(index, wavelength=centre / 1000, wavelength_units="Micrometers")
            elif source == "imagery":
                file.update_tags(index, ns="IMAGERY", CENTRAL_WAVELENGTH_UM=centre / 1000)
            elif source == "names":
                file.set_band_description(index, f"band {index} ({centre} Nanometers)")
            else:
                file.update_tags(wavelength=",".join(map(str, WAVELENGTHS)))
    assert_array_equal(open_cube(tmp_path / "a.tif").wavelength, WAVELENGTHS)


def test_a_header_beside_the_tiff_gives_wavelengths_and_scale(tmp_path):
    header = write_envi(tmp_path, counts("i2"), extra=f"{BESIDE}\nfile type = TIFF")
    create_tiff(tmp_path / "scene.tif", counts("i2")).close()
    for path in (header, tmp_path / "scene.tif"):
        assert_array_equal(open_cube(path).wavelength, WAVELENGTHS)
        assert_allclose(open_cube(path), counts() / 100, rtol=1e-6)


def test_the_header_of_the_original_does_not_scale_a_converted_tiff(tmp_path):
    write_envi(tmp_path, counts("i2"), extra=BESIDE)
    create_tiff(tmp_path / "scene.tif", counts("f4")).close()
    assert_array_equal(open_cube(tmp_path / "scene.tif"), counts())


def write_enmap(folder, image, n_bands):
    bands = "".join(
        f'<bandID number="{n}"><wavelengthCenterOfBand>{centre}</wavelengthCenterOfBand>'
        "<FWHMOfBand>7</FWHMOfBand><GainOfBand>0.0001</GainOfBand>"
        "<OffsetOfBand>0</OffsetOfBand></bandID>"
        for n, centre in enumerate(WAVELENGTHS, 1)
    )
    (folder / "ENMAP01-L2A-METADATA.XML").write_text(
        f"<level_X><specific><bandCharacterisation>{bands}</bandCharacterisation></specific></level_X>"
    )
    create_tiff(folder / f"ENMAP01-L2A-{image}.TIF", counts("i2")[:n_bands]).close()
    return folder / f"ENMAP01-L2A-{image}.TIF"


def test_enmap_metadata(tmp_path):
    cube = open_cube(write_enmap(tmp_path, "SPECTRAL_IMAGE_COG", 4))
    assert_array_equal(cube.wavelength, WAVELENGTHS)
    assert_allclose(cube, counts() / 1e4, rtol=1e-6)
    swir = open_cube(write_enmap(tmp_path, "SPECTRAL_IMAGE_SWIR", 3))
    assert_array_equal(swir.wavelength, WAVELENGTHS[1:])
    with pytest.raises(UnmixError, match="lists 4 bands"):
        open_cube(write_enmap(tmp_path, "SPECTRAL_IMAGE", 3))


def test_a_truncated_tiff_is_an_error(tmp_path):
    create_tiff(tmp_path / "a.tif", counts(shape=(4, 50, 60))).close()
    os.truncate(tmp_path / "a.tif", 20_000)
    with pytest.raises(UnmixError, match=r"a\.tif.*complete"):
        open_cube(tmp_path / "a.tif").compute()
