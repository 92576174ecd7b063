import numpy as np
import pytest
import xarray as xr
from numpy.testing import assert_allclose

from xunmix import UnmixError, metrics

SPECTRA = np.array([[1.0, 0, np.nan], [0, 1, 5]])
RESULT = xr.Dataset(
    {
        "endmembers": (("endmember", "band"), SPECTRA),
        "abundances": (("endmember", "pixel"), [[0.2, 0.6, np.nan], [0.8, 0.4, np.nan]]),
    }
)


def test_angles_pair_spectra_over_the_shared_bands():
    angles = metrics.spectral_angles(RESULT, [[1, np.sqrt(3), 9], [2, 0, 9]])
    assert_allclose(angles, [30, 0], atol=1e-6)
    assert angles.partner.values.tolist() == [1, 0]


def test_fractions_are_paired_by_their_spectra():
    truth = [[0.7, 0.5, 0.0], [0.3, 0.5, 1.0]]
    assert_allclose(metrics.abundance_rmse(RESULT, truth, SPECTRA[::-1]), 0.1)


def test_coverage_leaves_out_invalid_pixels():
    fractions = RESULT.abundances
    result = RESULT.assign(abundances_lower=fractions - 0.1, abundances_upper=fractions + 0.1)
    assert metrics.coverage(result, "abundances", [[0.25, 0.9, 0], [0.75, 0.4, 1]]) == 0.75


@pytest.mark.parametrize(
    ("score", "arguments", "message"),
    [
        (metrics.spectral_angles, (np.eye(3),), "cannot be paired"),
        (metrics.spectral_angles, (SPECTRA * np.nan,), "No band is finite"),
        (metrics.abundance_rmse, (RESULT.abundances.rename(pixel="x"), SPECTRA), "Rename"),
        (metrics.coverage, ("abundances", RESULT.abundances), "no interval"),
    ],
)
def test_scores_that_would_mean_nothing(score, arguments, message):
    with pytest.raises(UnmixError, match=message):
        score(RESULT, *arguments)
