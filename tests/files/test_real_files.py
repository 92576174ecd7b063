import os
import shutil

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from xunmix.cube.georef import find_crs, find_transform
from xunmix.io.cube import open_cube
from xunmix.io.envi_header import header_dtype, header_integer, read_header
from xunmix.io.gdal import open_raster

EMIT = "emit/emit20250324t221005_jpl_unmix_ex"


@pytest.mark.parametrize(
    ("name", "shape", "first_nm", "n_bad", "scale", "epsg"),
    [
        ("dlr_hysu/Large.tif", (135, 13, 16), 417.4, 0, 1e-4, 32632),
        ("enmap/enmap_potsdam_tile_96_96.tif", (224, 32, 32), 418.24, 6, 1e-4, 32633),
        ("maize_kernel/corn-kernel-hyperspectral.raw", (580, 31, 43), 366.551, 0, 1, None),
        (EMIT, (285, 10, 10), 381.006, 41, 1, None),
        ("aviris/ang20170323t202244_rdn_7000-7010", (425, 10, 10), 376.86, 0, 1, None),
        ("aviris/AV320250308t200738_rdn.img", (284, 1, 1), 389.75, 0, 1, None),
    ],
)
def test_real_rasters_agree_with_gdal(real_data, name, shape, first_nm, n_bad, scale, epsg):
    cube = open_cube(real_data / "files" / name)
    assert (cube.shape, int((~cube.good_band).sum())) == (shape, n_bad)
    assert cube.wavelength[0] == pytest.approx(first_nm, abs=1e-3)
    assert (find_crs(cube) and find_crs(cube).to_epsg()) == epsg
    with open_raster(real_data / "files" / name) as raster:
        assert_allclose(cube, (raster.read(masked=True) * float(scale)).filled(np.nan), rtol=1e-6)


def test_real_neon(real_data):
    cube = open_cube(real_data / "files/neon/ex.h5")
    assert (cube.shape, find_crs(cube).to_epsg()) == ((426, 30, 30), 32611)
    assert (cube.x[0], cube.y[0]) == (257_000.5, 4_111_999.5)
    assert float(cube.max()) == pytest.approx(1.4998)


def test_real_references_make_the_white_panel_one(real_data):
    white, dark = (open_cube(real_data / f"files/specim/{name}.nc") for name in ("white", "black"))
    assert_allclose(white.unmix.calibrate(white, dark).mean("sample"), 1, rtol=1e-5)


def test_the_real_kernel_is_one_object(real_data):
    cube = open_cube(real_data / "files/maize_kernel/corn-kernel-hyperspectral.hdr")
    objects = cube.unmix.remove_background()["object"]
    assert (objects.max(), objects[15, 21], objects[0, 0]) == (1, 1, 0)


@pytest.mark.parametrize(
    ("name", "axis", "first"),
    [
        ("HySpexNIR", "wavelength", 954.982492),
        ("ang20170714t213741_corr_v2p9_img_band1", "wavelength", 376.86),
        ("enmap_berlin", "wavelength", 460),
        ("example2", "wavenumber", 649.9),
        ("hylite_image", "wavelength", 378.19),
    ],
)
def test_real_headers_agree_with_gdal(real_data, tmp_path, name, axis, first):
    path = shutil.copy(real_data / f"files/envi_headers/{name}.hdr", tmp_path / "a.hdr")
    header, data = read_header(path), tmp_path / "a.img"
    size = np.prod([header_integer(header, key) for key in ("samples", "lines", "bands")])
    data.touch()
    os.truncate(
        data, header_integer(header, "header offset") + size * header_dtype(header).itemsize
    )
    cube = open_cube(path)
    assert cube[axis][0] == first
    with open_raster(data) as raster:
        assert_array_equal(cube.shape, (raster.count, *raster.shape))
        assert (find_transform(cube, "y", "x") or raster.transform).almost_equals(raster.transform)
        assert (find_crs(cube) is None) == (raster.crs is None)
