import numpy as np
import pytest
import xarray as xr
from made_images import NOISE, SPECTRA, blocks, cube_of, error, fractions
from scipy.ndimage import gaussian_filter

from xunmix.errors import UnmixError


@pytest.mark.parametrize("constraint", ["full", "scaled", "nonnegative", "none"])
@pytest.mark.parametrize("uncertainty", [False, True])
def test_patches_lose_half_their_error(constraint, uncertainty):
    truth = blocks(24, 24)
    shade = np.random.default_rng(1).uniform(0.6, 1.4, (24, 24, 1)) ** (constraint == "scaled")
    cube, options = cube_of(truth * shade), {"constraint": constraint, "uncertainty": uncertainty}
    result = cube.unmix.abundances(SPECTRA, spatial="auto", **options)
    assert error(result, truth) < 0.5 * error(cube.unmix.abundances(SPECTRA, **options), truth)
    if constraint in ("full", "scaled"):
        np.testing.assert_allclose(result.abundances.sum("endmember"), 1, atol=1e-5)
    if constraint != "none":
        assert result.abundances.min() >= 0
    if constraint == "scaled":
        assert np.std(result.brightness.values - shade[..., 0]) < 0.03


def test_shade_beside_a_dark_material_biases_nothing():
    spectra, truth = SPECTRA * [[1], [1], [0.15]], np.tile([0.5, 0.45, 0.05], (48, 48, 1))
    shade = np.random.default_rng(1).uniform(0.6, 1.4, (48, 48, 1))
    cube = cube_of(truth * shade, spectra=spectra)
    result = cube.unmix.abundances(spectra, constraint="scaled", spatial="auto")
    np.testing.assert_allclose(fractions(result).mean(axis=(0, 1)), truth[0, 0], atol=0.015)


def test_rough_maps_are_left_as_they_are():
    cube = cube_of(blocks(side=1))
    result = cube.unmix.abundances(SPECTRA, spatial="auto")
    assert result.spatial_strength == 0
    xr.testing.assert_equal(result.abundances, cube.unmix.abundances(SPECTRA).abundances)


@pytest.mark.parametrize("uncertainty", [False, True])
def test_a_faint_prior_changes_nothing(uncertainty):
    cube = cube_of(blocks(24, 24))
    faint, none = (
        cube.unmix.abundances(SPECTRA, spatial=each, uncertainty=uncertainty) for each in (1e-3, 0)
    )
    xr.testing.assert_allclose(faint.drop_vars("spatial_strength"), none, atol=1e-4)


def test_lone_targets_survive():
    truth = np.tile([0.5, 0.5, 0], (48, 48, 1))
    truth[4::8, 4::8] = [0.3, 0.3, 0.4]
    result = cube_of(truth).unmix.abundances(SPECTRA, spatial="auto")
    assert result.spatial_strength > 0
    assert fractions(result)[4::8, 4::8, 2].mean() == pytest.approx(0.4, abs=0.03)


@pytest.mark.parametrize("constraint", ["full", "scaled"])
def test_a_hot_pixel_spoils_only_itself(constraint):
    cube = cube_of(blocks(30, 30))
    clean = cube.unmix.abundances(SPECTRA, constraint=constraint, spatial="auto")
    cube[5, 5] = 1e9 * np.linspace(1, 2, cube.shape[-1])
    result = cube.unmix.abundances(SPECTRA, constraint=constraint, spatial="auto")
    assert result.spatial_strength > 0
    assert (abs(result.abundances - clean.abundances).max("endmember") > 0.02).sum() == 1


def test_intervals_narrow_and_still_cover():
    truth = blocks(30, 30, 10)
    widths = []
    for spatial in (0, "auto"):
        result = cube_of(truth).unmix.abundances(SPECTRA, spatial=spatial, uncertainty=True)
        lower, upper = fractions(result, "abundances_lower"), fractions(result, "abundances_upper")
        assert np.mean((lower <= truth) & (truth <= upper)) > 0.85
        widths.append(np.mean(upper - lower))
    assert widths[1] < 0.5 * widths[0]


def halves(contrast):
    """Two flat images that differ by so little that the prior would merge them."""
    return np.tile([[[[0.4, 0.3, 0.3]]], [[[0.4 + contrast, 0.3 - contrast, 0.3]]]], (1, 20, 20, 1))


def test_nothing_crosses_nodata():
    def first_half(contrast, gap):
        cube = cube_of(np.concatenate(halves(contrast)))
        cube[20 : 20 + gap] = np.nan
        result = cube.unmix.abundances(SPECTRA, spatial=100)
        assert result.n_invalid_pixels == 20 * gap
        return fractions(result)[:20]

    np.testing.assert_allclose(first_half(0.02, 1), first_half(0, 1), atol=1e-5)
    assert np.abs(first_half(0.02, 0) - first_half(0, 0)).max() > 3e-3


def test_nothing_crosses_time():
    changed, same = (
        cube_of(halves(each)).transpose("y", "time", "band", "x").unmix for each in (0.02, 0)
    )
    gap = abs(
        changed.abundances(SPECTRA, spatial=100).abundances
        - same.abundances(SPECTRA, spatial=100).abundances
    )
    assert gap.isel(time=0).max() < 1e-5
    assert gap.isel(time=1).max() > 0.01


@pytest.mark.parametrize(
    ("chunks", "uncertainty"),
    [({"y": 11}, False), ({"y": 130, "x": 7, "band": 9}, False), ({"y": 140}, True)],
)
def test_chunks_leave_no_seams(chunks, uncertainty):
    cube = cube_of(blocks(290, 14, 17))
    cube[120:135, :9] = np.nan
    whole = cube.unmix.abundances(SPECTRA, spatial="auto", uncertainty=uncertainty)
    lazy = cube.chunk(chunks).unmix.abundances(SPECTRA, spatial="auto", uncertainty=uncertainty)
    assert whole.spatial_strength > 0
    assert lazy.abundances.chunks is not None
    xr.testing.assert_allclose(lazy.compute(), whole, atol=1e-5)


def test_pieces_leave_no_seams(monkeypatch):
    cube = cube_of(blocks())
    whole = cube.unmix.abundances(SPECTRA, spatial=50)
    monkeypatch.setattr("xunmix.tiles.overlap._PIECE", 10)
    xr.testing.assert_allclose(cube.unmix.abundances(SPECTRA, spatial=50), whole, atol=1e-5)


def test_the_prior_is_learned_where_the_data_are():
    truth = blocks(320, 320)
    cube = cube_of(truth).astype(np.float32)
    cube = cube.where((cube.y < 30) & (cube.x < 30))
    result = cube.unmix.abundances(SPECTRA, spatial="auto")
    assert error(result, truth) < 0.5 * error(cube.unmix.abundances(SPECTRA), truth)


def test_a_result_hands_on_its_strength():
    cube = cube_of(blocks(24, 24))
    result = cube.unmix.abundances(SPECTRA, spatial=30, uncertainty=True)
    again = cube.unmix.abundances(result)
    assert again.spatial_strength == 30
    xr.testing.assert_allclose(again.abundances, result.abundances, atol=1e-5)
    assert "spatial_strength" not in cube.unmix.abundances(result, spatial=0)


@pytest.mark.parametrize("spatial", [-1, np.inf, np.nan, True, "on"])
def test_a_bad_strength_is_refused(spatial):
    with pytest.raises(UnmixError, match="a positive number"):
        cube_of(blocks(8, 8)).unmix.abundances(SPECTRA, spatial=spatial)


def test_what_the_prior_cannot_take_is_refused():
    cube = cube_of(blocks(12, 12))
    table = xr.DataArray(cube.values.reshape(144, -1), dims=("pixel", "band"))
    with pytest.raises(UnmixError, match="rows and columns"):
        table.unmix.abundances(SPECTRA, spatial="auto")
    with pytest.raises(UnmixError, match="pairs of valid"):
        cube[:2, :2].unmix.abundances(SPECTRA, spatial=10)
    with pytest.raises(UnmixError, match="one noise for each band"):
        cube.unmix.abundances(SPECTRA, spatial=10, noise=xr.full_like(cube, NOISE))
    assert cube[:2, :2].unmix.abundances(SPECTRA, spatial="auto").spatial_strength == 0


@pytest.mark.parametrize(("name", "most"), [("dc1", 0.5), ("misicnet_sim1", 0.5), ("jasper", 1)])
def test_reference_maps_at_20_db_beat_any_gaussian_blur(real_data, name, most):
    file = np.load(real_data / "scenes" / f"{name}.npz")
    truth, spectra = file["abundances"], file["endmembers"]
    clean = truth @ spectra
    noise = 0.1 * np.sqrt(np.mean(clean**2)) * np.random.default_rng(5).standard_normal(clean.shape)
    cube = xr.DataArray(clean + noise, dims=("y", "x", "band"))
    plain = cube.unmix.abundances(spectra)
    blurs = [gaussian_filter(fractions(plain), (sd, sd, 0)) for sd in (0.3, 0.4, 0.5, 0.7, 1, 2)]
    found = error(cube.unmix.abundances(spectra, spatial="auto"), truth)
    assert found < most * error(plain, truth)
    assert found < min(np.sqrt(np.mean((each - truth) ** 2)) for each in blurs)
