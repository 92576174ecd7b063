"""The compiled projection against plain algebra, for every way that pixels can lie in memory."""

import numpy as np
import pytest

from xunmix.core.pixels.projection import Projector

LAYOUTS = {
    "band first": lambda x: np.moveaxis(np.moveaxis(x, -1, 0).copy(), 0, -1),
    "band between": lambda x: x.swapaxes(1, 2).copy().swapaxes(1, 2),
    "Fortran": np.asfortranarray,
    "reversed": lambda x: x[::-1, ::-1, ::-1].copy()[::-1, ::-1, ::-1],
    "strided": lambda x: x.repeat(2, axis=1).repeat(3, axis=2)[:, ::2, ::3],
    "swapped bytes": lambda x: x.astype(x.dtype.newbyteorder()),
}


def projector_and_pixels(n_bands, columns, dtype, nodata=()):
    rng = np.random.default_rng(0)
    used = np.arange(n_bands) % 5 != 0
    rows = 100 * rng.random((min(used.sum() - 1, 6), used.sum()))
    pixels = rng.uniform(1, 100, (3, columns, n_bands)).astype(dtype)
    return Projector.spanning(rows, rows.mean(axis=0), used, nodata), pixels


@pytest.mark.parametrize("dtype", ["float32", "float64", "int16"])
@pytest.mark.parametrize(("n_bands", "columns"), [(3, 1), (7, 40), (8, 16), (77, 149)])
def test_scores_are_right_and_the_same_in_every_layout(n_bands, columns, dtype):
    projector, pixels = projector_and_pixels(n_bands, columns, dtype)
    scores, left = projector(pixels)
    centred = (pixels.reshape(-1, n_bands) - projector.centre) / projector.unit * projector.used
    expected, tolerance = centred @ projector.basis.T, 1e-13 if dtype == "float64" else 2e-6
    np.testing.assert_allclose(scores, expected, rtol=0, atol=tolerance)
    residual = centred - expected @ projector.basis
    np.testing.assert_allclose(left, np.square(residual).sum(axis=1), rtol=0, atol=5 * tolerance)
    for name, lay_out in LAYOUTS.items():
        for found, usual in zip(projector(lay_out(pixels)), (scores, left), strict=True):
            np.testing.assert_array_equal(found, usual, name)


@pytest.mark.parametrize("value", [np.nan, np.inf, -9999, -32768, 50.1, 3e38])
def test_missing_value_spoils_its_pixel_only_in_a_used_band(value):
    projector, pixels = projector_and_pixels(20, 37, "float32", (50.1,))
    pixels[..., 0] = pixels[0, 3, 1] = pixels[1, 20, 19] = value
    pixels[2, 36] = 0
    assert np.flatnonzero(np.isnan(projector(pixels)[1])).tolist() == [3, 57, 110]


def test_exact_mix_leaves_only_its_rounding():
    projector, _ = projector_and_pixels(77, 1, "float32")
    scores = np.random.default_rng(0).standard_normal((50, len(projector.basis)))
    pixels = projector.centre + projector.unit * scores @ projector.basis
    assert (np.abs(projector(pixels.astype("float32"))[1]) < 1e-11).all()
