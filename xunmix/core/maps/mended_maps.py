"""Any map kernel, with a second try for the pixels that it finds invalid or fits badly."""

from dataclasses import replace

import numpy as np

from xunmix.core.maps.kernel import Gaps, MapKernel, layer_rows
from xunmix.core.maps.mending import Mended, Mender
from xunmix.core.numerics.jit import Array
from xunmix.core.numerics.linalg import rms
from xunmix.core.pixels.second_look import worth_mending

_AT_ONCE = 2**17  # values mended at a time, which should stay in cache
_LEARNED_PIXELS = 512
# Under normal noise hardly a whole pixel passes this, and so needs a second look.
_USUAL_QUANTILE, _MARGIN = 0.99, 1.2
_LIGHT_TAIL = 1.5  # that quantile over the median, below which a sample holds no spike
_ROUNDING = 1e-5  # of the values' size: the misfit that float32 can leave
_FEW_MISSING = 0.05  # share of the bands whose loss does not widen a class's interval


class MendedMaps:
    """Adds the layer ``n_bands_used``. Whole pixels get just what the inner kernel gives them."""

    def __init__(self, inner: MapKernel, mender: Mender) -> None:
        self.inner, self.mender, self.strip_pixels = inner, mender, inner.strip_pixels
        self.layers = inner.layers | {"n_bands_used": None}
        self.rows, self.bands = layer_rows(self.layers), np.flatnonzero(mender.used)
        self.most_rmse, self.levels = mender.least_spiked_rmse, None
        if mender.marks.found:
            self.levels = np.full((3, len(mender.used)), np.nan)
            self.levels[:, mender.used] = mender.marks

    def __call__(self, strip: Array, *others: Array, gaps: Gaps | None = None) -> Array:
        whole = self.inner(strip, *others)
        rmse, layers = (
            whole[self.rows["rmse"]][0],
            np.empty((len(whole) + 1, whole.shape[1]), np.float32),
        )
        layers[:-1], layers[-1] = whole, len(self.bands)
        if self.levels is None and rmse.max() <= self.most_rmse:
            return layers
        layers[-1] += 0 * rmse
        suspects = self.suspects(strip, rmse)
        step = max(_AT_ONCE // len(self.bands), 64)
        for first in range(0, len(suspects), step):
            places = suspects[first : first + step]
            index = np.unravel_index(places, strip.shape[:-1])
            if (mended := self.mender(strip[index])) is None:
                continue
            layers[:, places[mended.lost]] = np.nan
            if len(mended.rows):
                noise = [each[index][mended.rows] for each in others]
                layers[:, places[mended.rows]] = self._mapped(mended, noise)
        return layers

    def suspects(self, strip: Array, rmse: Array) -> Array:
        """The flat places of the pixels that may have a gap, but are not empty."""
        return worth_mending(strip, self.mender.used, self.levels, ~(rmse <= self.most_rmse))

    def whole(self, image: Array) -> Array:
        """(..., band) values with their gaps filled, for what is learned from neighbours."""
        places = self.suspects(image, self.inner(image)[self.rows["rmse"]][0])
        if (mended := self.mender(image[np.unravel_index(places, image.shape[:-1])])) is None:
            return image
        pixels = image.reshape(-1, image.shape[-1]).astype(float)
        pixels[places[mended.lost]] = np.nan
        pixels[places[mended.rows]] = self.mender.on_all_bands(mended.values)
        return pixels.reshape(image.shape)

    def _mapped(self, mended: Mended, noise: list[Array]) -> Array:
        expand, count = self.mender.on_all_bands, mended.gaps.measured.sum(axis=1)
        noise = [np.where(expand(mended.gaps.measured), each, np.nan) for each in noise]
        layers = self.inner(expand(mended.values), *noise, gaps=mended.gaps)
        rmse = layers[self.rows["rmse"]][0]
        if "abundances" not in self.rows:  # This rmse is off a basis, where filled values add none.
            rmse *= np.sqrt(len(self.bands) / count)
        elif self.mender.model.k:
            maps = {name: layers[rows] for name, rows in self.rows.items()}
            rmse[:] = self.mender.rmse(mended, maps)
        elif "abundances_sd" in self.rows:
            self._widen(
                layers, mended, np.flatnonzero(count < (1 - _FEW_MISSING) * len(self.bands))
            )
        return np.concatenate([layers, (0 * rmse + count)[None]])

    def _widen(self, layers: Array, mended: Mended, rows: Array) -> None:
        """Add the variance between plausible fillings, for a kernel that cannot use ``Gaps``."""
        if not len(rows):
            return
        names = ("abundances", "abundances_sd", "abundances_lower", "abundances_upper")
        mean, sd, lower, upper = (layers[self.rows[name]] for name in names)
        draws = [
            self.inner(self.mender.on_all_bands(each)) for each in self.mender.drawn(mended, rows)
        ]
        between = np.square(np.array(draws)[:, self.rows[names[0]]] - mean[:, rows]).mean(axis=0)
        factor = np.sqrt(1 + between / np.maximum(sd[:, rows] ** 2, 1e-12))
        sd[:, rows] *= factor
        for bound in (lower, upper):
            bound[:, rows] = (mean[:, rows] + factor * (bound - mean)[:, rows]).clip(0, 1)


def usual_rmse(
    kernel: MapKernel, mender: Mender, sample: Array, dtype: np.dtype
) -> tuple[float, float]:
    """The median rmse of (pixel, used band) values, and one that few exceed but for a spike."""
    sample = sample[:: -(-len(sample) // _LEARNED_PIXELS)]
    pixels = mender.on_all_bands(sample.astype(np.result_type(dtype, np.float32)))
    row, least = layer_rows(kernel.layers)["rmse"], _ROUNDING * rms(sample) + 1e-300

    def quantiles(maps: MapKernel) -> tuple[float, float]:
        rmse = maps(pixels)[row][0]
        rmse = rmse[~np.isnan(rmse)]
        middle, high = np.quantile(rmse, [0.5, _USUAL_QUANTILE]) if len(rmse) else (0, 0)
        return max(float(middle), least), max(float(_MARGIN * high), least)

    middle, high = quantiles(kernel)
    if high < _LIGHT_TAIL * middle and len(sample) > 1 / (1 - _USUAL_QUANTILE):
        return middle, high
    return quantiles(MendedMaps(kernel, replace(mender, usual_rmse=middle / 2)))
