import dask
import numpy as np
import pyproj
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from sample_files import ROTATED, UPRIGHT, UTM, counts, placed_cube, refuse_to_compute, result_for

from xunmix.cube.nodata import usable_values
from xunmix.errors import UnmixError, UnmixWarning

# In (column, row): it holds the centres of columns 1 to 3 in rows 1 and 2, less one corner.
CORNERS = np.array([(1, 1), (4, 1), (4, 2), (3, 2), (3, 3), (1, 3)], float)
CLIPPED = np.where([[1, 1, 1], [1, 1, 0]], counts()[:, 1:3, 1:4], np.nan)


def test_exclusions_add_up():
    cube = placed_cube().unmix.exclude((400, 450.5), (900, 800)).unmix.exclude([(600, 700)])
    assert_array_equal(cube.good_band, [False, True, False, False])
    flags = [True, False, False, False]
    assert_array_equal(~placed_cube().unmix.exclude(flags).good_band, flags)
    with pytest.warns(UnmixWarning, match=r"450\.5 to 850\.5"):
        placed_cube().unmix.exclude(0.4, 0.6)


def test_a_mask_is_matched_by_coordinates_and_stays_lazy():
    cube = placed_cube().astype("i2")
    keep = (cube[0] % 2).where(cube[0] != 9).sortby("y").T
    keep = keep.assign_coords(x=keep.x + 1e-7).expand_dims(band=[1])
    with dask.config.set(scheduler=refuse_to_compute):
        masked = cube.chunk(y=2).isel(y=slice(1, 4)).unmix.mask(keep)
    assert masked.dtype == np.float32
    assert_array_equal(
        masked.notnull().all("band"), ((counts()[0] % 2 == 1) & (counts()[0] != 9))[1:4]
    )


def test_a_plain_mask_is_in_the_order_of_the_cube():
    keep = counts()[0].T > 4
    assert_array_equal(placed_cube().T.unmix.mask(keep).notnull().all("band"), keep)


def test_masks_that_do_not_fit():
    cube = placed_cube()
    for keep, message in [
        (cube > 3, r"\.all\(\)"),
        (cube[0].assign_coords(x=cube.x + 15), "no pixel at x"),
        (cube[0, :2].drop_vars("y"), "Crop them alike"),
        (np.ones((6, 5)), "shape"),
    ]:
        with pytest.raises(UnmixError, match=message):
            cube.unmix.mask(keep)


@pytest.mark.parametrize("transform", [UPRIGHT, ROTATED], ids=["upright", "rotated"])
def test_clip_in_the_crs_of_the_cube_and_in_degrees(transform):
    cube, corners = placed_cube(transform), transform @ CORNERS.T
    assert_array_equal(cube.unmix.clip(np.column_stack(corners)), CLIPPED)
    ring = np.column_stack(
        pyproj.Transformer.from_crs(UTM, 4326, always_xy=True).transform(*corners)
    )
    feature = {"type": "Feature", "geometry": {"type": "Polygon", "coordinates": [ring.tolist()]}}
    collection = {"type": "FeatureCollection", "features": [feature]}
    assert_array_equal(cube.unmix.clip(collection, "EPSG:4326"), CLIPPED)
    with pytest.raises(UnmixError, match="crs="):
        cube.unmix.clip(collection)
    with pytest.raises(UnmixError, match="no area"):
        cube.unmix.clip({"type": "Point", "coordinates": (0, 0)})


def test_clip_a_swath_and_a_laboratory_image():
    cube = xr.DataArray(counts(), dims=("band", "y", "x"))
    assert_array_equal(cube.unmix.clip(CORNERS - 0.5), CLIPPED)
    rows, columns = np.indices((5, 6)) + 0.5
    swath = cube.assign_coords(lon=(("y", "x"), columns), lat=(("y", "x"), rows))
    assert_array_equal(swath.unmix.clip(CORNERS, "EPSG:4326"), CLIPPED)
    outline, hole = [(1, 1), (4, 1), (4, 3), (1, 3)], [(3.2, 2.2), (3.8, 2.2), (3.5, 2.9)]
    assert_array_equal(
        swath.unmix.clip({"type": "Polygon", "coordinates": [outline, hole]}), CLIPPED
    )


def scan(values):
    coords = {
        "x": ("x", np.arange(6), {"units": "pixel"}),
        "wavelength": ("band", [400, 500, 600, 700]),
    }
    return xr.DataArray(np.array(values, "u2"), coords, ("band", "y", "x"))


def test_calibration_recovers_reflectance_column_by_column():
    lamp = 1000 * counts(shape=(4, 1, 6))
    reflectance = counts() / 200
    raw = scan(np.round(100 + lamp * reflectance)).assign_attrs(_FillValue=105)
    white, dark = scan(100 + lamp / 2 + [[-2], [0], [2]]), scan(np.full((4, 2, 6), 100))
    with dask.config.set(scheduler=refuse_to_compute):
        cube = raw.chunk(y=2).isel(x=slice(4)).unmix.calibrate(white, dark, white_reflectance=0.5)
    reflectance[0, 0, 0] = np.nan
    assert (cube.dtype, usable_values(cube)[1]) == (np.float32, ())
    assert_allclose(cube, reflectance[..., :4], rtol=1e-6)


def test_calibration_by_whole_frames_and_by_one_spectrum():
    raw = scan(counts())
    assert_allclose(raw.unmix.calibrate(scan(2 * counts()), per_pixel=True), 0.5, rtol=1e-6)
    assert_allclose(raw.unmix.calibrate([11, 11, 11, 11], 1), (counts() - 1) / 10, rtol=1e-6)
    assert raw.unmix.calibrate([11, 1, 11, 11], 1)[1].isnull().all()


def test_references_that_do_not_fit():
    raw, white = scan(counts()), scan(counts() + 500)
    for references, message in [
        ((raw, white), "in the order"),
        ((white[:3],), "other bands"),
        ((white.assign_coords(wavelength=white.wavelength + 9),), "other wavelengths"),
        ((white[..., :3],), "no pixel at x"),
        (("white.hdr",), "open_cube"),
    ]:
        with pytest.raises(UnmixError, match=message):
            raw.unmix.calibrate(*references)


def test_absorbance():
    spectrum = xr.DataArray([1, 0.01, 0, -0.1, -9999], dims="band").chunk()
    with dask.config.set(scheduler=refuse_to_compute):
        plain, floored = spectrum.unmix.absorbance(), spectrum.unmix.absorbance(floor=1e-3)
    assert_allclose(plain, [0, 2, np.nan, np.nan, np.nan])
    assert_allclose(floored, [0, 2, 3, 3, np.nan])
    with pytest.raises(UnmixError, match="calibrate"):
        scan(counts()).unmix.absorbance()


@pytest.mark.parametrize("contrast", [0.5, -0.5])
def test_objects_are_numbered_on_a_dark_or_a_bright_background(contrast):
    objects = np.zeros((2, 20, 30), int)
    objects[0, 2:8, 3:9], objects[0, 10:18, 15:25], objects[1, 2:8, 3:9] = 1, 2, 3
    brightness = 0.6 + contrast * (objects > 0)
    brightness[0, 15, 2], brightness[0, 13, 20], brightness[1, 0] = 0.6 + contrast, 0.6, -9999
    values = brightness + np.random.default_rng(0).normal(0, 0.02, (4, 2, 20, 30)) * (
        brightness > 0
    )
    cube = xr.DataArray(values, dims=("band", "tray", "y", "x")).chunk(y=7)
    found = cube.unmix.remove_background(fill_holes=True)
    assert_array_equal(result_for(found)["object"], objects)
    assert_array_equal(found.notnull().all("band"), objects > 0)
    assert cube.unmix.remove_background()["object"][0, 13, 20] == 0
    with pytest.raises(UnmixError, match="min_pixels"):
        cube.unmix.remove_background(min_pixels=500)
