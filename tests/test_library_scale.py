"""A plain mismatch of units is corrected, a doubtful one refused, and honest darkness kept."""

import numpy as np
import pytest

from xunmix import UnmixError
from xunmix.spectra.align import library_scale

AXIS = np.linspace(0, 1, 80)
GRASS = 0.04 + 0.45 / (1 + np.exp(-40 * (AXIS - 0.3))) * (1.2 - AXIS)
SOIL = 0.1 + 0.3 * AXIS
ROOF = 0.6 - 0.2 * np.sin(5 * AXIS)
WATER = 0.002 + 0.03 * np.exp(-8 * AXIS)
LAND = np.array([GRASS, SOIL, ROOF])


def scene(spectra, noise=0.02):
    rng = np.random.default_rng(0)
    pixels = rng.dirichlet(np.ones(len(spectra)), 300) @ spectra
    return pixels + rng.normal(0, noise * pixels.mean(), pixels.shape)


@pytest.mark.parametrize("shade", [[], [0 * AXIS], [0 * AXIS + 0.001]])
@pytest.mark.parametrize(
    ("spectra_unit", "cube_unit"),
    [(1, 1e4), (1e4, 1), (100, 1), (1, 100), (100, 1e4), (1e4, 100), (1, 1e3), (1, 10), (10, 1)],
)
def test_powers_of_ten_are_corrected(spectra_unit, cube_unit, shade):
    spectra = np.array([*LAND, *shade])
    factor, note = library_scale(spectra * spectra_unit, scene(LAND) * cube_unit, None)
    assert factor == pytest.approx(cube_unit / spectra_unit)
    assert f"multiplied by {factor:g}" in note


@pytest.mark.parametrize("unit", [1, 100, 1e4])
@pytest.mark.parametrize(
    ("spectra", "pixels"),
    [
        (LAND, scene(LAND)),
        (LAND, scene(WATER[None])),
        (np.array([*LAND, WATER]), scene(WATER[None])),
        (ROOF[None], scene(GRASS[None])),
        (np.array([*LAND, 0 * AXIS]), 0.3 * scene(LAND)),
        (LAND, 2 * scene(LAND)),
    ],
    ids=["same", "lake", "lake in library", "target on grass", "shade", "sunlit slope"],
)
def test_honest_differences_pass(spectra, pixels, unit):
    assert library_scale(spectra * unit, pixels * unit, None) == (1, None)


def test_deep_shade_passes_with_a_note():
    factor, note = library_scale(LAND, 0.08 * scene(LAND), None)
    assert factor == 1
    assert "taken for shade" in note


@pytest.mark.parametrize("factor", [6, 30, 255, 3000, 4095, 5000, 1 / 255, 1 / 3000])
def test_other_factors_are_doubted(factor):
    with pytest.raises(UnmixError, match="scale="):
        library_scale(LAND, factor * scene(LAND), None)


def test_a_given_scale_is_taken_and_checked():
    assert library_scale(LAND, 255 * scene(LAND), 255)[0] == 255
    assert library_scale(LAND, 255 * scene(LAND), 1) == (1, None)
    for bad in (0, -1, np.nan, np.inf, "100", True):
        with pytest.raises(UnmixError, match="not a positive number"):
            library_scale(LAND, scene(LAND), bad)


def test_blank_input_says_nothing_about_units():
    assert library_scale(0 * LAND, scene(LAND), None) == (1, None)
    assert library_scale(LAND, np.zeros((5, 80)), None) == (1, None)


def test_minerals_against_a_real_lake_and_its_shore(real_data):
    from xunmix.core.pixels.resample import resample

    usgs, jasper = (np.load(real_data / f"scenes/{name}.npz") for name in ("usgs_1995", "jasper"))
    spectra = resample(usgs["spectra"], usgs["wavelength"], jasper["wavelength"])
    stored = jasper["cube"].reshape(-1, 198).astype(float)
    lake = stored[jasper["abundances"].reshape(-1, 4)[:, 1] > 0.95]
    assert library_scale(spectra, lake / 1e4, None) == (1, None)
    assert library_scale(spectra, stored, None)[0] == 1e4
