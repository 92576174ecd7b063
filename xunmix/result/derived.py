"""What follows from a result with no further look at the cube."""

import xarray as xr

from xunmix import schema
from xunmix.errors import UnmixError
from xunmix.result.intact import intact

_TILE_VALUES = 2**23


def reconstruct(result: xr.Dataset) -> xr.DataArray:
    result = intact(result, "abundances", "endmembers")
    amounts, spectra = result["abundances"], result["endmembers"].compute().astype("float32")
    if "brightness" in result.data_vars:
        amounts = amounts * result["brightness"]
    # A tile of the cube is larger than a tile of the maps by bands over endmembers.
    room, chunks = _TILE_VALUES // (spectra.size // spectra.sizes["endmember"]), {}
    for dim in reversed([dim for dim in amounts.dims if dim != "endmember"]):
        chunks[dim] = max(min(max(amounts.chunksizes.get(dim, [amounts.sizes[dim]])), room), 1)
        room //= chunks[dim]
    cube = xr.dot(amounts.chunk(chunks | {"endmember": -1}), spectra.chunk(), dim="endmember")
    inherited = {
        "units": spectra.attrs.get("units"),
        "grid_mapping": result["abundances"].attrs.get("grid_mapping"),
    }
    attrs = {name: value for name, value in inherited.items() if value}
    return cube.rename("modelled").drop_attrs(deep=False).assign_attrs(attrs)


def draws(result: xr.Dataset) -> xr.Dataset:
    result = intact(result, "band_used")
    names = {
        str(name): str(name).removesuffix("_draws")
        for name in result
        if "draw" in result[name].dims
    }
    if not names:
        raise UnmixError("This result has no draws. They come from cube.unmix.sample(k).")
    found = result[list(names)].isel({schema.band_dim(result): result["band_used"].values})
    found = found.reset_coords(drop=True)  # ArviZ's summary fails on coordinates that index nothing
    found = found.rename(names).transpose("chain", "draw", ...).compute().drop_attrs(deep=False)
    return found.assign_coords({dim: range(found.sizes[dim]) for dim in ("chain", "draw")})
