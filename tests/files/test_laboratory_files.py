"""Tables of samples, instruments' files, and objects that touch."""

import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose, assert_array_equal
from sample_files import counts

from xunmix import UnmixError, open_cube, open_library


def test_a_table_is_a_cube_with_its_columns_as_coordinates(tmp_path):
    (tmp_path / "a.csv").write_text(
        "Sample;Lot;Moisture;d13C;900;1000;1100;Note\n"
        "a;007;11,5;-27,1;0,1;0,2;0;dry\n"
        "b;012;;-12,4;0,4;0,5;0,6;\n",
        "utf-8-sig",
    )
    cube = open_cube(tmp_path / "a.csv")
    assert cube.dims == ("band", "sample")
    assert_allclose(cube.T, [[0.1, 0.2, 0], [0.4, 0.5, 0.6]], rtol=1e-6)
    assert_array_equal(cube.wavelength, [900, 1000, 1100])
    assert_array_equal([cube["Moisture"], cube["d13C"]], [[11.5, np.nan], [-27.1, -12.4]])
    assert_array_equal([cube["sample"], cube["Lot"]], [["a", "b"], ["007", "012"]])


@pytest.mark.parametrize("heading", ["ppm", "m/z", "Energy loss (eV)"])
def test_a_table_on_another_axis_aligns_with_its_library(tmp_path, heading):
    axis, random = np.linspace(9, 1, 30), np.random.default_rng(0)
    pure, shares = random.random((30, 2)), random.dirichlet([1, 1], 8).T
    for name, rows in {"cube": np.c_[axis, pure @ shares], "pure": np.c_[axis, pure][::-1]}.items():
        header = ",".join([heading, *"stuvwxyz"[: rows.shape[1] - 1]])
        np.savetxt(tmp_path / f"{name}.csv", rows, delimiter=",", header=header, comments="")
    cube = open_cube(tmp_path / "cube.csv")
    assert "wavelength" not in cube.coords
    assert_allclose(cube.band, axis)
    result = cube.unmix.abundances(open_library(tmp_path / "pure.csv"), constraint="full")
    assert_allclose(result.abundances, shares, atol=1e-4)


def write_hyperspy(path, values, navigate):
    axes = [
        {
            "name": name,
            "units": unit,
            "offset": offset,
            "scale": 0.5,
            "size": size,
            "navigate": each,
        }
        for (name, unit, offset), size, each in zip(
            [("y", "nm", 0), ("x", "nm", 0), ("Energy loss", "eV", 280)],
            values.shape,
            navigate,
            strict=True,
        )
    ]
    signal = {"data": values, "axes": axes, "metadata": {"General": {"title": "a"}, "Signal": {}}}
    signal |= {key: {} for key in ("original_metadata", "learning_results", "models")}
    signal |= {"package_info": {"name": "hyperspy", "version": "2.0"}, "tmp_parameters": {}}
    pytest.importorskip("rsciio.hspy").file_writer(path, signal | {"attributes": {"_lazy": False}})
    return path


def test_a_hyperspy_signal_keeps_its_axes(tmp_path):
    values = counts().transpose(1, 2, 0)
    cube = open_cube(write_hyperspy(tmp_path / "a.hspy", values, [True, True, False]))
    assert cube.dims == ("band", "y", "x") and "wavelength" not in cube.coords
    assert_array_equal(cube, counts())
    assert (cube.band.values.tolist(), cube.band.units) == ([280, 280.5, 281, 281.5], "eV")
    with pytest.raises(UnmixError, match="no spectra"):
        open_cube(write_hyperspy(tmp_path / "b.hspy", values, [True, False, False]))


def test_a_real_renishaw_line_scan(real_data):
    cube = open_cube(real_data / "files/field_spectra/line.wdf")
    assert cube.shape == (1015, 235)
    assert_allclose(cube.wavenumber.min(), 1226.27, atol=0.01)


def ellipse(row, column, long, short, degrees=0):
    y, x = np.indices((70, 90)) - np.reshape([row, column], (2, 1, 1))
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    return ((x * cos + y * sin) / long) ** 2 + ((y * cos - x * sin) / short) ** 2 <= 1


def objects_of(mask, **options):
    cube = xr.DataArray(np.stack([0.1 + 0.6 * mask] * 3), dims=("band", "y", "x"))
    return cube.unmix.remove_background(**options)["object"].values


@pytest.mark.parametrize(
    "shapes",
    [
        [(30, 20, 10, 10), (30, 38, 10, 10)],
        [(30, 20, 14, 14), (30, 39, 6, 6)],
        [(30, 20, 14, 7), (30, 46, 14, 7), (44, 50, 8, 6, 90)],
        [(20, 30, 10, 10), (20, 49, 10, 10), (36.5, 39.5, 10, 10)],
        [(20, 40, 15, 8), (35.5, 43, 15, 8)],
    ],
    ids=["pair", "large and small", "chain", "three around a gap", "side by side"],
)
def test_kernels_that_touch_are_split(shapes):
    kernels = np.array([ellipse(*shape) for shape in shapes])
    assert objects_of(kernels.any(axis=0), split=False).max() == 1
    found = objects_of(kernels.any(axis=0))
    assert_array_equal(found > 0, kernels.any(axis=0))
    own = [np.bincount(found[kernel & (kernels.sum(axis=0) == 1)]) for kernel in kernels]
    assert found.max() == len({each.argmax() for each in own}) == len(shapes)
    assert min(each.max() / each.sum() for each in own) > 0.9


@pytest.mark.parametrize("degrees", [0, 17, 45, 70])
def test_one_kernel_stays_whole(degrees):
    kernel = ellipse(35, 45, 30, 12, degrees)
    along = 10 * np.array([np.sin(np.radians(degrees)), np.cos(np.radians(degrees))])
    waisted = [ellipse(*([35, 45] + side * along), 22, 12, degrees) for side in (-1, 1)]
    assert objects_of(ellipse(35, 45, 30, 3, degrees)).max() == 1
    assert objects_of(kernel & ~ellipse(35, 45, 3, 3)).max() == 1
    assert objects_of(waisted[0] | waisted[1]).max() == 1
