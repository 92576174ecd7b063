"""The simplex, the traces and one pixel's fit."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.spatial.distance import pdist

from xunmix import UnmixError


def test_three_vertices_keep_their_distances_and_pixels_their_fractions(classic):
    drawn = classic.unmix.plot.simplex()
    corners = drawn.vertices.get_offsets().data
    assert_allclose(pdist(corners), pdist(classic.endmembers.dropna("band")))
    assert_allclose(drawn.pixels.get_offsets(), classic.pixel_sample.values @ corners)
    assert (len(drawn.edges.get_segments()), drawn.clouds) == (3, [])


def test_clouds_are_the_draws_projected_on_the_plane(posterior):
    drawn = posterior.unmix.plot.simplex()
    spectra, corners = posterior.endmembers.dropna("band").values, drawn.vertices.get_offsets().data
    axes = np.linalg.pinv(spectra - spectra.mean(axis=0), rcond=1e-9) @ corners
    draws = posterior.endmembers_draws.dropna("band").values[:, :, 1].reshape(40, -1)
    assert_allclose(drawn.clouds[1].get_offsets(), (draws - spectra.mean(axis=0)) @ axes, atol=1e-5)


def test_zoom_shows_one_vertex(posterior):
    vertices = posterior.unmix.plot.simplex(zoom="em2").vertices
    inside = [vertices.axes.viewLim.contains(*corner) for corner in vertices.get_offsets()]
    assert inside == [False, True, False]


def test_two_endmembers_give_a_histogram(cube, scene):
    pair = cube.unmix.abundances(scene.endmembers[:2])
    counts, edges, _ = pair.unmix.plot.simplex().pixels.get_data()
    assert counts.sum() > 0.98 * pair.sizes["sampled"]
    assert_array_equal(counts, np.histogram(pair.pixel_sample[:, 1], edges)[0])


def test_without_a_sample_the_maps_give_the_pixels(known):
    drawn = known.drop_vars("pixel_sample").unmix.plot.simplex()
    fractions = known.abundances.values.reshape(3, -1).T[1:]
    assert_allclose(
        drawn.pixels.get_offsets(), fractions @ drawn.vertices.get_offsets().data, atol=1e-6
    )


def test_traces_follow_a_drift_that_is_small_in_each_band(posterior):
    drifting = posterior.copy(deep=True)
    drifting.endmembers_draws[1, :, 2] += 0.02
    lines = drifting.unmix.plot.trace()
    assert len(lines) == (3 + 1) * 2
    gap = lines[5].get_ydata().mean() - lines[4].get_ydata().mean()
    assert gap == pytest.approx(0.02 * np.sqrt(35), rel=0.1)
    assert f"R-hat {float(posterior.rhat[2]):.3f}" in lines[4].axes.get_title()
    assert_array_equal(lines[-1].get_ydata(), posterior.noise_sd_draws[1])


def test_the_trace_of_one_chain_of_one_endmember(posterior):
    lines = posterior.isel(chain=1, endmember=0).unmix.plot.trace()
    assert [len(line.get_ydata()) for line in lines] == [20, 20]


def test_a_classic_fit_shows_its_objective(classic):
    (line,) = classic.unmix.plot.trace()
    assert line.get_ydata()[0] > 0
    assert_allclose(line.get_ydata(), classic.objective - classic.objective[-1])


def test_a_pixel_is_the_sum_of_its_parts(known, cube):
    shaded = known.assign(brightness=known.rmse * 0 + 0.5)
    lines = shaded.unmix.plot.pixel(cube, x=500_078, y=6_000_153)
    curves = {name: line.get_ydata() for name, line in lines.items()}
    assert_array_equal(curves["measured"], cube[4, 7])
    assert_allclose(curves["model"], shaded.unmix.reconstruct()[4, 7], rtol=1e-5)
    assert_allclose(curves["model"], sum(curves[name] for name in known.endmember.values))
    assert_allclose(curves["residual"], curves["measured"] - curves["model"])
    assert lines["model"].axes.get_title() == "Pixel at y=6000155, x=500075"


def test_the_default_pixel_is_the_worst_fit(known, cube):
    residual = known.chunk(y=7).unmix.plot.pixel(cube.chunk())["residual"].get_ydata()
    assert np.sqrt(np.nanmean(residual**2)) == pytest.approx(float(known.rmse.max()), rel=1e-3)


@pytest.mark.parametrize("crop", [{"y": slice(4, 5), "x": slice(7, 8)}, {"y": 4, "x": 7}])
def test_a_cropped_result_finds_its_pixel_in_the_whole_cube(known, cube, crop):
    lines = known.isel(crop | {"band": slice(20, None)}).unmix.plot.pixel(cube)
    assert_allclose(lines["measured"].get_ydata(), cube[4, 7, 20:], rtol=1e-6)


def test_the_legend_gives_fractions_with_intervals(posterior):
    own = posterior.isel(y=4, x=7, endmember=0)
    label = posterior.isel(y=4, x=7).unmix.plot.pixel()["em1"].get_label()
    assert label == "em1: {:.2f} ({:.2f} to {:.2f})".format(
        *(float(own[f"abundances{part}"]) for part in ("", "_lower", "_upper"))
    )


def test_pixels_that_cannot_be_shown(known, scene):
    for where, message in [
        ({"x": 500_005, "y": 6_000_195}, "invalid"),
        ({"x": 7, "y": 4}, "no pixel at x=7"),
        ({"x": "left", "y": 4}, "no pixel at x='left'"),
        ({"x": 500_005}, "dimensions"),
    ]:
        with pytest.raises(UnmixError, match=message):
            known.unmix.plot.pixel(**where)
    with pytest.raises(UnmixError, match="cannot be matched"):
        known.isel(x=slice(5, 9)).unmix.plot.pixel(scene.cube)


def test_plots_that_a_result_cannot_give(known):
    with pytest.raises(UnmixError, match="no trace"):
        known.unmix.plot.trace()
    with pytest.raises(UnmixError, match="all the endmembers"):
        known.isel(endmember=[0, 1]).unmix.plot.simplex()
    with pytest.raises(UnmixError, match="zoom='sand' is unknown"):
        known.unmix.plot.simplex(zoom="sand")
