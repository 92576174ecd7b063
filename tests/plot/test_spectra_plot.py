import matplotlib.pyplot as plt
import numpy as np
import pytest
from matplotlib.colors import to_hex
from numpy.testing import assert_allclose, assert_array_equal

import xunmix
from xunmix import UnmixError


def test_lines_are_the_endmembers_with_gaps_at_bad_bands(posterior):
    _, ax = plt.subplots()
    lines = posterior.unmix.plot.spectra(ax=ax)
    assert lines == list(ax.lines)
    assert_array_equal([line.get_ydata() for line in lines], posterior.endmembers)
    assert_array_equal(np.flatnonzero(np.isnan(lines[0].get_ydata())), range(10, 15))
    assert_array_equal(lines[0].get_xdata(), posterior.wavelength)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("Wavelength (nm)", "value (reflectance)")


def test_bands_span_the_intervals_and_break_at_gaps(posterior):
    ax = posterior.unmix.plot.spectra()[0].axes
    before, after = ax.collections[1].get_paths()
    own = posterior.isel(endmember=1, band=slice(10))
    assert set(before.vertices[:, 1]) == {
        *own.endmembers_lower.values,
        *own.endmembers_upper.values,
    }
    assert after.vertices[:, 0].min() == posterior.wavelength[15]
    assert "90% intervals" in ax.get_title()


def test_bands_that_were_cut_out_leave_a_gap_too(scene):
    (line, *_) = scene.endmembers.drop_isel(band=range(20, 28)).unmix.plot.spectra()
    assert_array_equal(np.flatnonzero(np.isnan(line.get_ydata())), [20])


def test_a_band_between_two_gaps_gets_a_dot(scene):
    spectra = scene.endmembers.copy()
    spectra[:, [4, 6]] = np.nan
    assert_array_equal(np.flatnonzero(spectra.unmix.plot.spectra()[0].get_markevery()), [5])


def test_unsorted_wavelengths_are_sorted(known):
    line = known.isel(band=np.random.default_rng(0).permutation(40)).unmix.plot.spectra()[2]
    assert_array_equal(line.get_xdata(), known.wavelength)
    assert_array_equal(line.get_ydata(), known.endmembers[2])


def test_bands_without_wavelengths_are_numbered(known):
    line = known.drop_vars("wavelength").unmix.plot.spectra()[0]
    assert_array_equal(line.get_xdata(), range(40))
    assert line.axes.get_xlabel() == "band"


def test_a_material_has_one_colour_in_every_figure(posterior, cube):
    plot, color = posterior.unmix.plot, posterior.unmix.plot.colors()["em2"]
    assert plot.spectra()[1].get_color() == color
    assert to_hex(plot.maps()[1].get_cmap()(0.6)) == color
    assert to_hex(plot.simplex().clouds[1].get_facecolor()[0]) == color
    assert plot.pixel(cube, x=500_100, y=6_000_100)["em2"].get_color() == color


def test_colours_survive_selecting_and_matching(posterior, known, scene):
    colors = list(posterior.unmix.plot.colors().values())
    matched = posterior.unmix.match(scene.endmembers).isel(endmember=[2, 0])
    assert [line.get_color() for line in matched.unmix.plot.spectra()] == [colors[2], colors[0]]
    assert posterior.sel(endmember="em2").unmix.plot.spectra()[0].get_color() == colors[1]
    (line,) = known.isel(endmember=[2]).unmix.plot.spectra(colors=known.unmix.plot.colors())
    assert line.get_color() == colors[2]


def test_many_materials_all_look_different():
    lines = xunmix.datasets.mixtures(24, n_pixels=1).endmembers.unmix.plot.spectra()
    assert len({line.get_color() for line in lines[:12]}) == 12
    assert len({(line.get_color(), line.get_linestyle()) for line in lines}) == 24


def test_names_stay_text(posterior, awkward_names):
    renamed = posterior.assign_coords(endmember=awkward_names)
    renamed.unmix.plot().canvas.draw()  # mathtext would fail on the first name
    ax = renamed.unmix.plot.spectra()[0].axes
    texts = [text.get_text().strip("\u200b") for text in ax.legend().get_texts()]
    assert texts[:2] == [r"\$\nosuch{\$ 5", "_hidden"]


def test_count_shows_its_evidence(cube):
    evidence = cube.unmix.count()
    over_noise, _ = evidence.unmix.plot.count()
    assert_allclose(over_noise.get_xydata().T, [evidence.k, evidence.over_noise])
    assert evidence.unmix.plot().axes[0].lines[-1].get_xdata() == [3, 3]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda result: result.unmix.plot.count(), "count"),
        (lambda result: result.unmix.plot.spectra(colors={"em1": "nocolour"}), "colors="),
        (lambda result: result.isel(band=0).unmix.plot.spectra(), "band dimension"),
        (lambda result: result.isel(endmember=[]).unmix.plot.spectra(), "empty"),
        (lambda result: result.rename(endmember="m").unmix.plot.trace(), "Restore"),
        (lambda result: result.abundances[0].unmix.plot(), r"maps\('abundances'\)"),
        (lambda result: result.drop_vars("endmembers").unmix.plot(), "needs a result"),
        (lambda result: result.unmix.plot(plt.Figure().subplots()), "Figure"),
    ],
)
def test_errors_are_clear_and_leave_no_figure(classic, call, message):
    with pytest.raises(UnmixError, match=message):
        call(classic)
    assert not plt.get_fignums()
