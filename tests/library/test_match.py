"""Endmembers take the names of library spectra, one to one, with a measure of doubt."""

import numpy as np
import pytest
import xarray as xr

from xunmix import UnmixError
from xunmix.io.store import open_result

BANDS = {"wavelength": ("band", [500.0, 510, 520])}


def at(*degrees):
    """Spectra whose angles to each other are the differences of these; the last band is unused."""
    radians = np.radians(degrees)
    return np.stack([np.cos(radians), np.sin(radians), np.nan * radians], axis=-1)


def library(**degrees):
    coords = {"endmember": list(degrees), "class": ("endmember", [n.upper() for n in degrees])}
    values = 1e4 * np.nan_to_num(at(*degrees.values()), nan=5)
    return xr.DataArray(values, coords | BANDS, ("endmember", "band"))


def result(*degrees):
    names = [f"found {number}" for number in range(len(degrees))]
    return xr.Dataset(
        {
            "endmembers": (("endmember", "band"), at(*degrees)),
            "abundances": (("endmember", "x"), np.eye(len(degrees))),
            "pairs": (("endmember", "other_endmember"), np.eye(len(degrees))),
        },
        {"endmember": names, "other_endmember": names, **BANDS},
    )


def test_candidates_are_ranked_and_everything_follows_the_names(tmp_path):
    found = result(60, 12).chunk()
    matched = found.unmix.match(library(clay=10, oak=63, sand=20, twin=10), candidates=2)
    assert matched["endmember"].values.tolist() == ["oak", "clay"]
    assert matched["class"].values.tolist() == ["OAK", "CLAY"]
    assert matched["candidate_name"].values.tolist() == [["oak", "sand"], ["clay", "sand"]]
    np.testing.assert_allclose(matched["candidate_angle"], [[3, 40], [2, 8]])
    assert matched["abundances"].chunks
    assert matched["abundances"].sel(endmember="clay").values.tolist() == [0, 1]
    assert matched["pairs"].sel(endmember="oak", other_endmember="oak") == 1
    assert matched["name_before_match"].values.tolist() == found["endmember"].values.tolist()
    assert "match_probability" not in matched
    matched.unmix.to_zarr(tmp_path / "out.zarr")
    xr.testing.assert_equal(open_result(tmp_path / "out.zarr"), matched)
    assert matched.unmix.match(library(a=0, b=50, c=70)).sizes["candidate"] == 3


def test_no_spectrum_names_two_endmembers():
    matched = result(21, 18).unmix.match(library(clay=20, oak=26))
    assert matched["endmember"].values.tolist() == ["oak", "clay"]
    np.testing.assert_allclose(matched["match_angle"], [5, 2])


def test_endmembers_without_a_match_keep_their_names():
    for spectra, limit in [(library(clay=20), None), (library(clay=20, oak=40), 10)]:
        matched = result(80, 18).unmix.match(spectra, max_angle=limit)
        assert matched["endmember"].values.tolist() == ["found 0", "clay"]
        np.testing.assert_allclose(matched["match_angle"], [np.nan, 2])
    clash = result(80, 18).unmix.match(library(**{"found 0": 20}))
    assert clash["endmember"].values.tolist() == ["found 0 (2)", "found 0"]


def test_draws_say_how_firm_a_match_is():
    draws = np.array([at(14, 70), at(13, 71), at(12, 69), at(16, 70)]).reshape(2, 2, 2, 3)
    found = result(14, 70).assign(endmembers_draws=(("chain", "draw", "endmember", "band"), draws))
    matched = found.transpose().unmix.match(library(clay=10, sand=20, oak=70), candidates=2)
    assert matched["match_probability"].values.tolist() == [0.75, 1]
    assert matched["candidate_probability"].values.tolist() == [[0.75, 0.25], [1, 0]]


def test_shade_and_short_spectra_do_not_compete(tmp_path):
    spectra = library(clay=30, shade=0, short=10)
    spectra[1], spectra[2, 1] = 0, np.nan
    spectra.unmix.to_csv(tmp_path / "library.csv")
    matched = result(10)["endmembers"].unmix.match(tmp_path / "library.csv")
    assert matched["candidate_name"].values.tolist() == [["clay"]]
    assert "1 of 3" in matched.attrs["match"]


@pytest.mark.parametrize(
    ("found", "options", "message"),
    [
        (result(1).assign_coords(wavelength=("band", [900, 910, 920])), {}, "do not overlap"),
        (result(1)[["abundances"]], {}, "needs a result Dataset with endmembers"),
        (result(1).isel(endmember=0), {}, "endmember dimension"),
        (result(1), {"candidates": 0}, "candidates"),
        (result(1), {"max_angle": -1}, "max_angle"),
    ],
)
def test_bad_input(found, options, message):
    with pytest.raises(UnmixError, match=message):
        found.unmix.match(library(clay=10), **options)
