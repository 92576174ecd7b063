"""``validate`` and ``adjust``."""

import dask
import geopandas
import numpy as np
import pandas as pd
import pytest
import shapely
import xarray as xr
from numpy.testing import assert_allclose

import xunmix
from xunmix import UnmixError
from xunmix.cli import main

ROWS, COLUMNS = np.divmod(np.random.default_rng(0).choice(np.arange(1, 600), 30, False), 30)


@pytest.fixture(scope="module")
def truth(field):
    return field.abundances.assign_coords(endmember=field.endmembers.endmember.values)


@pytest.fixture(scope="module")
def biased(field):
    """Maps from spectra of which one is a mix with another."""
    spectra = field.endmembers.copy()
    spectra[0] = 1.3 * spectra[0].values - 0.3 * spectra[1].values
    return field.cube.unmix.abundances(spectra)


@pytest.fixture(scope="module")
def plots(truth):
    table = pd.DataFrame(truth.values[:, ROWS, COLUMNS].T, columns=truth.endmember.values)
    points = geopandas.points_from_xy(truth.x[COLUMNS] + 0.9, truth.y[ROWS] - 0.9, crs=32633)
    return geopandas.GeoDataFrame(table.assign(plot=range(30)), geometry=points).to_crs(4326)


def test_the_scores_are_those_of_their_definitions():
    found = np.array([0.2, 0.5, 0.9, 0.3, np.nan])
    maps = xr.DataArray([found, 1 - found], {"endmember": ["a", "b"]}, ("endmember", "plot"))
    result = xr.Dataset(
        {"abundances": maps, "abundances_lower": maps - 0.15, "abundances_upper": maps + 0.15}
    )
    table = result.unmix.validate(pd.DataFrame({"A ": [0.1, 0.7, 0.7, np.nan, 0.5]}))
    assert list(table.index) == ["a"]
    assert_allclose(table.loc["a"], [3, 0.1 / 3, 0.5 / 3, 0.03**0.5, 1 - 0.09 / 0.24, 1 / 3])
    assert "1 of 5 references" in table.attrs["notes"][0]


def test_every_form_of_reference_gives_the_same_table(biased, truth, plots, tmp_path):
    sparse = xr.full_like(truth, np.nan)
    sparse.values[:, ROWS, COLUMNS] = truth.values[:, ROWS, COLUMNS]
    placed = plots.to_crs(32633).geometry
    table = pd.DataFrame(plots.drop(columns="geometry")).assign(x=placed.x, y=placed.y)
    table.to_csv(tmp_path / "plots.csv", sep=";", encoding="utf-8-sig", index=False)
    plots.to_file(tmp_path / "plots.gpkg")
    named = sparse.rio.write_crs(32633).assign_attrs(long_name=tuple(truth.endmember.values))
    named.rio.to_raster(tmp_path / "plots.tif")
    expected = biased.unmix.validate(sparse)
    assert (expected.n == 30).all()
    for form in (plots, table, sparse[::-1, ::-1].T, *tmp_path.glob("plots.*")):
        pd.testing.assert_frame_equal(biased.chunk(y=7).unmix.validate(form), expected, atol=1e-6)


def test_a_polygon_is_compared_with_the_mean_of_its_pixels(biased):
    name = biased.endmember.item(0)
    box = shapely.box(5e5 + 10, 5e6 - 9, 5e5 + 15, 5e6 - 5)
    table = biased.unmix.validate(geopandas.GeoDataFrame({name: [0.0]}, geometry=[box], crs=32633))
    expected = (biased.abundances[0, 3:5, 5:8] * np.array([0.5, 1, 1])).sum() / 5
    assert table.bias.item() == pytest.approx(float(expected))


def test_a_polygon_is_held_though_one_of_its_pixels_is_not(biased):
    maps = xr.zeros_like(biased.abundances)
    maps[:, 3, 6] = 0.1
    result = biased.assign(
        abundances=maps,
        abundances_sd=0 * maps + 0.02,
        abundances_lower=maps / 2,
        abundances_upper=maps + 0.03,
    )
    box, name = shapely.box(5e5 + 10, 5e6 - 9, 5e5 + 15, 5e6 - 5), biased.endmember.item(0)
    plots = geopandas.GeoDataFrame({name: [0.0, 0.06]}, geometry=[box, box], crs=32633)
    assert result.unmix.validate(plots).coverage.item() == 0.5


def test_adjusting_removes_a_bias_and_stays_on_the_simplex(biased, truth, plots):
    adjusted = biased.unmix.adjust(plots)
    before, after = (each.unmix.validate(truth) for each in (biased, adjusted))
    assert after.mae.mean() < 0.4 * before.mae.mean()
    assert after.coverage.between(0.8, 0.99).all()
    assert adjusted.abundances.min() >= 0
    assert_allclose(adjusted.abundances.sum("endmember").values.ravel()[1:], 1, atol=1e-6)
    assert adjusted.abundances[:, 0, 0].isnull().all()
    xr.testing.assert_equal(adjusted.unmix.reconstruct(), biased.unmix.reconstruct())
    xr.testing.assert_equal(adjusted.unmix.adjust(plots), adjusted)


def test_materials_that_were_not_measured_keep_their_ratio(biased, truth, plots):
    adjusted = biased.unmix.adjust(plots.drop(columns=truth.endmember.values[1:]))
    assert abs(adjusted.unmix.validate(truth).bias.iloc[0]) < 0.01
    before, after = (each.abundances.values for each in (biased, adjusted))
    assert_allclose(after[1] * before[2], after[2] * before[1], atol=1e-6)


@pytest.mark.parametrize(("count", "most"), [(3, 0.995), (8, 0.98), (50, 0.96)])
def test_random_plots_give_unbiased_totals_whose_intervals_cover(count, most):
    rng = np.random.default_rng(count)
    truth = rng.dirichlet([0.6, 0.6, 0.3], 2000)
    found = (truth * [2, 1, 0.5] + 0.03) * rng.lognormal(0, 0.25, truth.shape)
    maps = xr.DataArray(found / found.sum(axis=1, keepdims=True), dims=("pixel", "endmember"))
    result = maps.assign_coords(endmember=[*"abc"]).to_dataset(name="abundances")
    known, errors, widths, held = pd.DataFrame(truth, columns=[*"abc"]), [], [], []
    for _ in range(60):
        adjusted = result.unmix.adjust(known.sample(count, random_state=rng))
        table = adjusted.unmix.totals()
        errors.append(table.share - known.mean())
        widths.append(table.share_sd)
        pixels = (adjusted.abundances_lower <= truth) & (truth <= adjusted.abundances_upper)
        totals = known.mean().between(table.share_lower, table.share_upper)
        held.append([float(pixels.mean()), totals.mean()])
    assert (np.abs(np.mean(errors, axis=0)) < 3 * np.std(errors, axis=0) / 60**0.5).all()
    assert (np.mean(widths, axis=0) < 0.8 * known.std() / count**0.5).all()
    assert ((np.mean(held, axis=0) > 0.83) & (np.mean(held, axis=0) < most)).all()


def test_a_blind_fit_takes_the_names_of_the_columns_that_it_follows(kinds, truth, plots):
    adjusted = kinds["nmf"].isel(endmember=[1, 2, 0]).unmix.adjust(plots)
    assert sorted(adjusted.endmember.values) == sorted(truth.endmember.values)
    assert adjusted.unmix.validate(truth).mae.max() < 0.02


@pytest.mark.parametrize("kind", ["nmf", "posterior", "scaled", "class", "sparse"])
def test_the_adjustment_is_stored_and_carried(field, kinds, kind, tmp_path):
    result = kinds[kind]
    reference = field.abundances.assign_coords(endmember=result.endmember.values) ** 2
    adjusted = result.unmix.adjust(
        (reference / reference.sum("endmember")).where(field.cube.x < 5e5 + 4)
    )
    adjusted.unmix.to_zarr(tmp_path / "adjusted.zarr")
    stored = xunmix.open_result(tmp_path / "adjusted.zarr").isel(endmember=[2, 0, 1])
    again = field.cube.unmix.abundances(stored).sel(endmember=result.endmember)
    again, adjusted = again.sel(endmember=adjusted.endmember), adjusted.compute()
    for name in ("abundances", "abundances_upper", "abundances_unadjusted"):
        assert_allclose(again[name], adjusted[name], atol=1e-3)
    pd.testing.assert_frame_equal(again.unmix.totals(), adjusted.unmix.totals(), rtol=1e-3)


def test_only_the_tiles_under_the_references_are_computed(biased, plots):
    seen, lazy = [], biased.chunk(y=1)

    def watched(block):
        seen.append(block.size)
        return block

    lazy["abundances"].data = lazy.abundances.data.map_blocks(
        watched, meta=np.empty((0,) * 3, "f4")
    )
    with dask.config.set(scheduler="sync"):
        adjusted = lazy.unmix.adjust(plots[:5])
    assert len(seen) == len(set(ROWS[:5]))
    xr.testing.assert_equal(adjusted.compute(), biased.unmix.adjust(plots[:5]))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda plots, truth: truth * 100, "divide percentages by 100"),
        (lambda plots, truth: truth / 2, "sum to 0.50"),
        (lambda plots, truth: plots[:2], "needs 3 references"),
        (lambda plots, truth: plots[["plot", "geometry"]], "Name them alike"),
        (lambda plots, truth: truth.assign_coords(endmember=[*"xyz"]), "Name them alike"),
        (lambda plots, truth: plots.set_crs(32633, allow_override=True), "Check their CRS"),
        (lambda plots, truth: truth.isel(x=0), "needs those of the abundances"),
        (lambda plots, truth: pd.DataFrame(plots), "needs a column 'y'"),
        (lambda plots, truth: truth.values, "Cannot take a ndarray"),
        (lambda plots, truth: truth * np.nan, "No reference lies"),
    ],
)
def test_bad_references(biased, plots, truth, change, message):
    with pytest.raises(UnmixError, match=message):
        biased.unmix.adjust(change(plots, truth))


def test_the_command_line_and_the_report(biased, plots, tmp_path, capsys):
    store, adjusted, file = (str(tmp_path / name) for name in ("a.zarr", "b.zarr", "plots.geojson"))
    biased.unmix.to_zarr(store)
    plots.to_file(file)
    assert main(["validate", store, file]) == 0
    assert f"{biased.unmix.validate(plots).mae.iloc[0]:.3f}" in capsys.readouterr().out
    assert main(["adjust", store, file, "-o", adjusted]) == 0
    assert_allclose(xunmix.open_result(adjusted).abundances, biased.unmix.adjust(plots).abundances)
    assert main(["report", adjusted, "--reference", file]) == 0
    page = (tmp_path / "b.html").read_text("utf-8")
    assert f"{biased.unmix.totals().share.iloc[0]:.2%}" in page.split('id="adjustment"')[1]
    assert 'alt="Validation"' in page


def test_the_figure_shows_each_reference(biased, plots):
    from matplotlib.figure import Figure

    panel = biased.unmix.plot.validation(plots, ax=Figure())[1]
    expected = [plots.iloc[:, 1], biased.abundances.values[1, ROWS, COLUMNS]]
    assert_allclose(panel.collections[0].get_offsets(), np.transpose(expected))
