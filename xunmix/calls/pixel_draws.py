"""Draws of every pixel's abundances, which only a small cube has room for."""

import numpy as np
import xarray as xr

from xunmix import schema
from xunmix.calls.mending import learn_mender, with_stored
from xunmix.core.maps.kernel import Gaps
from xunmix.core.maps.linearised import Linearised, kernel_bands
from xunmix.core.maps.mended_maps import MendedMaps
from xunmix.core.maps.mending import PixelModel
from xunmix.core.mixing.parameters import FittedModel
from xunmix.core.numerics.jit import Array
from xunmix.core.numerics.linalg import affine
from xunmix.core.pixels.projection import STRIP_PIXELS, Projector
from xunmix.core.posterior.abundance_draws import draw_abundances
from xunmix.cube.source import Sample, Source
from xunmix.errors import UnmixError
from xunmix.tiles.apply import map_pixels

MOST_BYTES = 2 * 10**9


class _Scores:
    """The map kernel that whitens pixels, about the endmembers' centre to keep float32's digits."""

    strip_pixels = STRIP_PIXELS

    def __init__(self, model: FittedModel, used: Array, nodata: tuple[float, ...]) -> None:
        self.projector = Projector.spanning(
            model.encoder, model.vertices.mean(axis=0), used, nodata
        )
        self.matrix, self.offset = self.projector.linear(model.encoder)
        self.layers: dict[str, int | None] = {"scores": len(model.encoder), "rmse": None}
        self.layers["inflation"] = None

    def __call__(self, strip: Array, *others: Array, gaps: Gaps | None = None) -> Array:
        scores, left = self.projector(strip)
        rmse = np.sqrt(left / self.projector.used.sum()) * self.projector.unit
        own = [rmse, np.ones(len(left)) if gaps is None else gaps.inflation]
        return np.concatenate([affine(scores, self.matrix, 0 * self.offset).T, own])


def check_size(source: Source, n_draws: int, k: int) -> None:
    size = 4 * source.n_pixels * n_draws * k
    if size > MOST_BYTES:
        raise UnmixError(
            f"pixel_draws=True would take {size / 1e9:.1f} GB, and the limit is "
            f"{MOST_BYTES / 1e9:.0f} GB. Crop the cube or lower draws=. Means and intervals of all "
            "pixels come without it."
        )


def with_pixel_draws(
    result: xr.Dataset,
    source: Source,
    fitted: FittedModel,
    sample: Sample,
    rng: np.random.Generator,
) -> xr.Dataset:
    model, shape = fitted.linearised(), np.asarray(fitted.draws).shape
    check_size(source, shape[0] * shape[1], shape[2])
    space, used = fitted.space, sample.used
    kernel = _Scores(model, *kernel_bands(space, used, source.nodata))
    on_cube = kernel if space.is_plain else Linearised(kernel, space, used, source.nodata)
    mender = learn_mender(source, with_stored(sample, result, 1), on_cube, PixelModel.of(fitted))[0]
    layers = np.asarray(map_pixels(MendedMaps(on_cube, mender), source.pixels))
    layers = layers.reshape(len(layers), -1)
    scores, valid, inflation = layers[:-3].T, ~np.isnan(layers[-3]), layers[-2]
    draws = np.full((shape[0] * shape[1], shape[2], len(valid)), np.nan, np.float32)
    draws[..., valid] = draw_abundances(model, scores[valid] + kernel.offset, rng)
    draws[..., inflation > 1] = _widened(draws[..., inflation > 1], inflation[inflation > 1])
    like = result["abundances"]
    attrs = like.attrs | {"long_name": schema.VARIABLES["abundances_draws"].description}
    values = draws.reshape(*shape[:2], *like.shape)
    return result.assign(abundances_draws=(("chain", "draw", *like.dims), values, attrs))


def _widened(draws: Array, inflation: Array) -> Array:
    """(draw, endmember, pixel) draws of pixels that had gaps, with a larger variance."""
    mean = draws.mean(axis=0)
    wider = np.maximum(mean + np.sqrt(inflation) * (draws - mean), 0)
    return wider / wider.sum(axis=1, keepdims=True)
