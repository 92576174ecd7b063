import h5py
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sample_files import WAVELENGTHS, counts
from scipy.io import savemat

from xunmix.errors import UnmixError
from xunmix.io.cube import open_cube

BAND_LAST = counts().transpose(1, 2, 0)


def save_mat_73(path, arrays):
    with h5py.File(path, "w", userblock_size=512) as file:
        for name, array in arrays.items():
            file[name] = np.atleast_2d(array).T
    with path.open("r+b") as file:
        file.write(b"MATLAB 7.3 MAT-file".ljust(124) + b"\x00\x02IM")


@pytest.mark.parametrize("order", "CF")
def test_npy_has_bands_last_unless_told(tmp_path, order):
    np.save(tmp_path / "a.npy", np.array(BAND_LAST, ">i2", order=order))
    assert_array_equal(open_cube(tmp_path / "a.npy"), counts())
    assert_array_equal(open_cube(tmp_path / "a.npy", band=0), BAND_LAST)
    with pytest.raises(UnmixError, match="no axis"):
        open_cube(tmp_path / "a.npy", band=3)


@pytest.mark.parametrize(
    ("shape", "n_bands"), [((7, 5, 5), 7), ((5, 5, 7), 7), ((3, 40), 40), ((9, 6000), 9), ((8,), 8)]
)
def test_the_band_axis_of_a_bare_array(tmp_path, shape, n_bands):
    np.save(tmp_path / "a.npy", np.ones(shape))
    assert open_cube(tmp_path / "a.npy").sizes["band"] == n_bands


@pytest.mark.parametrize("save", [savemat, save_mat_73])
@pytest.mark.parametrize(
    "arrays",
    [
        {"scene": BAND_LAST, "truth": counts()[0]},
        {"scene": counts(), "wavelength": WAVELENGTHS},
        {"V": counts().reshape(4, 30, order="F"), "nRow": 5, "nCol": 6},
        {"Y": 50 * counts("u2").reshape(4, 30, order="F"), "nRow": 5, "nCol": 6, "maxValue": 50},
        {"Y": counts().reshape(4, 30), "H": 5, "W": 6},
    ],
    ids=["cube", "wavelengths", "by columns", "maxValue", "by rows"],
)
def test_matlab_benchmarks(tmp_path, save, arrays):
    save(tmp_path / "a.mat", arrays)
    assert_allclose(open_cube(tmp_path / "a.mat"), counts(), rtol=1e-6)


def test_two_equally_large_arrays_need_a_choice(tmp_path):
    savemat(tmp_path / "a.mat", {"clean": counts().reshape(4, 30), "noisy": np.ones((4, 30))})
    with pytest.raises(UnmixError, match=r"variable=.*clean"):
        open_cube(tmp_path / "a.mat")
    assert dict(open_cube(tmp_path / "a.mat", variable="noisy").sizes) == {"band": 4, "pixel": 30}


class MakesFile:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return self.path.touch, ()


def test_nothing_is_unpickled(tmp_path):
    objects = np.array([MakesFile(tmp_path / "unpickled")] * 2)
    np.save(tmp_path / "a.npy", objects)
    np.savez(tmp_path / "a.npz", cube=BAND_LAST, notes=objects, wavelength=WAVELENGTHS / 1000)
    with pytest.raises(UnmixError, match="Python objects"):
        open_cube(tmp_path / "a.npy")
    assert_array_equal(open_cube(tmp_path / "a.npz").wavelength, WAVELENGTHS)
    assert not (tmp_path / "unpickled").exists()


@pytest.mark.parametrize("name", ["a.npy", "a.npz", "a.mat"])
def test_a_truncated_file_is_an_error(tmp_path, name):
    np.save(tmp_path / "a.npy", BAND_LAST)
    np.savez(tmp_path / "a.npz", cube=BAND_LAST)
    savemat(tmp_path / "a.mat", {"cube": BAND_LAST})
    (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-40])
    with pytest.raises(UnmixError, match="complete"):
        open_cube(tmp_path / name)
