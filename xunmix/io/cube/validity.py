"""The values that the maker of a netCDF product calls invalid: by range, and by ``l2_flags``."""

from dataclasses import dataclass

import numpy as np
import xarray as xr

from xunmix.io.cube.blocks import Window

OCEAN_FLAGS = "l2_flags"
# Failed correction, saturation, cloud and failed navigation. The other flags only warn, or, like
# LAND, rule out only the ocean products, which hold their fill value there anyway.
_INVALID_FLAGS = ("ATMFAIL", "HILT", "CLDICE", "NAVFAIL")


@dataclass(frozen=True)
class Validity:
    """The range of valid physical values, and the bits of the flags that rule a pixel out."""

    dims: tuple
    low: float
    high: float
    flags: xr.Variable | None
    bits: int

    @classmethod
    def of(cls, cube: xr.DataArray, flags: xr.Variable | None) -> "Validity":
        if flags is None or not set(flags.dims) < set(cube.dims):
            return cls(cube.dims, *_valid_range(cube), None, 0)
        meanings = str(flags.attrs.get("flag_meanings", "")).split()
        masks = zip(meanings, np.ravel(flags.attrs.get("flag_masks", ())), strict=False)
        bits = sum(int(mask) for meaning, mask in masks if meaning in _INVALID_FLAGS)
        return cls(cube.dims, *_valid_range(cube), flags, bits)

    def blank(self, block: np.ndarray, window: Window) -> np.ndarray:
        """The block with NaN for its invalid values."""
        if np.isfinite([self.low, self.high]).any():
            block = np.where((block < self.low) | (block > self.high), np.float32("nan"), block)
        if self.flags is not None and self.bits:
            part = self.flags.isel(dict(zip(self.dims, window, strict=True)), missing_dims="ignore")
            codes = part.compute().fillna(self.bits).astype(np.int64).set_dims(self.dims).values
            block = np.where(codes & self.bits, np.float32("nan"), block)
        return block


def _valid_range(cube: xr.DataArray) -> tuple[float, float]:
    """CF's valid range, which is stated in stored numbers, in physical values."""
    attrs, encoding = cube.attrs, cube.encoding
    both = np.ravel(attrs.get("valid_range", ()))
    stated = both if both.size == 2 else (attrs.get("valid_min"), attrs.get("valid_max"))
    stored = np.dtype(encoding.get("dtype", cube.dtype))
    scale, offset = encoding.get("scale_factor", 1), encoding.get("add_offset", 0)
    bounds = []
    for bound, side in zip((np.ravel(np.asarray(each)) for each in stated), (-1, 1), strict=True):
        if bound.dtype.kind in "iu" and stored.kind in "iu":
            if bound.dtype.kind == "i" and str(encoding.get("_Unsigned")).lower() == "true":
                bound = bound.astype(f"u{stored.itemsize}")
            # Half a count beyond the bound, so that rounding loses no value that lies on it.
            bounds.append((float(bound[0]) + side / 2) * scale + offset)
        elif bound.dtype.kind == "f":
            bounds.append(bound[0] + side * (abs(scale) / 2 if stored.kind in "iu" else 0))
        else:
            # Whole bounds on floats are left over from before the values were unpacked.
            bounds.append(side * np.inf * np.sign(scale))
    return float(min(bounds)), float(max(bounds))
