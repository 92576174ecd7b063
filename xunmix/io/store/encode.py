"""A result as zarr files: all that is small at once, and an encoder for each lazy variable."""

import hashlib
import json
import warnings
from collections import defaultdict
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from xunmix.cube.dims import find_axes, map_dims
from xunmix.cube.georef import find_transform, grid_mapping
from xunmix.errors import UnmixError
from xunmix.io.store.metadata import DIGEST_ATTRIBUTE, ROOT_FILES, require_known_format
from xunmix.schema import FORMAT_ATTRIBUTE, FORMAT_VERSION

# Byte shuffling with LZ4 packs maps nearly as well as slower codecs, at the speed of a disk.
_BLOSC: dict[str, Any] = {"cname": "lz4", "clevel": 5}
_EAGER_CHUNK_BYTES = 8 * 2**20
_LARGEST_CHUNK_BYTES = 256 * 2**20


@dataclass(frozen=True)
class ChunkEncoder:
    """Turns the blocks of one lazy variable into zarr's chunk files, on any worker.

    Zarr's own call encodes and writes in one step, and in zarr 3.1.1 a kill during that write
    leaves half a chunk, which a resumed write would take for a finished one.
    """

    name: str
    shape: tuple[int, ...]  # of one chunk
    dtype: np.dtype
    zarr_format: int

    def key(self, index: tuple[int, ...]) -> str:
        """The path in the store of the chunk with this block index."""
        if self.zarr_format == 2:
            return f"{self.name}/{'.'.join(map(str, index)) or '0'}"
        return "/".join([self.name, "c", *map(str, index)])

    def encode(self, block: Any) -> bytes:
        """The contents of a chunk file."""
        from numcodecs import Blosc

        values = np.asarray(block, self.dtype.newbyteorder("<"), order="C")
        if values.shape != self.shape:  # chunks at the edges are stored at full size
            short = np.subtract(self.shape, values.shape)
            values = np.pad(values, [(0, missing) for missing in short])
        return Blosc(shuffle=Blosc.SHUFFLE, **_BLOSC).encode(values.reshape(-1))


@dataclass(frozen=True)
class EncodedResult:
    """All that a write needs, before any lazy value is computed."""

    files: dict[str, bytes]  # all metadata, and the chunks of what is not lazy
    lazy: dict[ChunkEncoder, xr.Variable]  # in the chunks that they are stored in
    parts: dict[str, str]  # a digest of each thing that a resumed write must share
    digest: str


def encode_result(result: xr.Dataset, zarr_format: int) -> EncodedResult:
    """Encode a result in memory, so that whatever zarr refuses is refused before any write."""
    result = _storable(result)
    chunks = {str(name): _stored_chunks(each) for name, each in result.variables.items()}
    lazy = {
        ChunkEncoder(str(name), chunks[str(name)], each.dtype, zarr_format): each
        for name, each in result.variables.items()
        if each.chunks is not None
    }
    files = _small_files(result, chunks, zarr_format)
    parts = _digests(files, result.attrs, lazy) | {"the zarr format": str(zarr_format)}
    digest = _digest(json.dumps(parts, sort_keys=True).encode())
    lazy = {encoder: _rechunked(each, encoder.shape) for encoder, each in lazy.items()}
    return EncodedResult(_with_digest(files, digest), lazy, parts, digest)


def _stored_chunks(variable: xr.Variable) -> tuple[int, ...]:
    """Zarr takes one chunk shape for a variable: that of its tiles, where it has them."""
    if variable.chunks is None:
        shape, most = list(variable.shape), _EAGER_CHUNK_BYTES
    else:
        shape, most = [max(sizes) for sizes in variable.chunks], _LARGEST_CHUNK_BYTES
    while np.prod(shape) * variable.dtype.itemsize > most and max(shape, default=1) > 1:
        longest = int(np.argmax(shape))
        shape[longest] = -(-shape[longest] // 2)
    return tuple(max(int(size), 1) for size in shape)


def _rechunked(variable: xr.Variable, shape: tuple[int, ...]) -> xr.Variable:
    """The variable in regular chunks. By tasks, a chunk waits only for the tiles it overlaps."""
    return variable.copy(deep=False, data=variable.data.rechunk(shape, method="tasks"))


def _small_files(result: xr.Dataset, chunks: dict, zarr_format: int) -> dict[str, bytes]:
    """The metadata of every variable and the chunks of those in memory, as xarray writes them."""
    import dask.array as da
    from zarr.storage import MemoryStore

    outline = result.copy()
    for variable in outline.variables.values():
        if variable.chunks is not None:  # spares xarray the work on a large graph
            variable.data = da.empty(variable.shape, dtype=variable.dtype, chunks=-1)
    codec = _codec(zarr_format)
    encoding = {name: {"chunks": shape, "compressors": [codec]} for name, shape in chunks.items()}
    buffers: dict = {}
    try:
        outline.to_zarr(
            MemoryStore(buffers),
            encoding=encoding,
            zarr_format=zarr_format,
            consolidated=False,
            compute=False,
            safe_chunks=False,
        )
    except (TypeError, ValueError) as error:
        raise UnmixError(
            f"Zarr cannot store this result: {error}. Convert or drop what it names."
        ) from error
    return {key: buffer.to_bytes() for key, buffer in buffers.items()}


def _codec(zarr_format: int) -> Any:
    from numcodecs import Blosc
    from zarr.codecs import BloscCodec

    if zarr_format == 2:
        return Blosc(shuffle=Blosc.SHUFFLE, **_BLOSC)
    return BloscCodec(shuffle="shuffle", **_BLOSC)


def _digests(files: dict[str, bytes], attrs: dict, lazy: dict) -> dict[str, str]:
    """A digest of each part of the result, under the name that an error gives it."""
    contents: dict[str, list[bytes]] = defaultdict(list)
    for key in sorted(set(files) - set(ROOT_FILES)):
        contents[f"variable {key.partition('/')[0]}"] += [key.encode(), files[key]]
    for key, value in attrs.items():
        contents[f"attribute {key}"].append(json.dumps(value, sort_keys=True).encode())
    for encoder, variable in lazy.items():
        # A dask name is a hash of every step that leads to the array.
        contents[f"the input of {encoder.name}"].append(variable.data.name.encode())
    return {name: _digest(*pieces) for name, pieces in contents.items()}


def _digest(*pieces: bytes) -> str:
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece)
    return digest.hexdigest()[:32]


def _with_digest(files: dict[str, bytes], digest: str) -> dict[str, bytes]:
    """The files with the digest among the group's attributes, and consolidated metadata."""
    import zarr
    from zarr.buffer.cpu import Buffer
    from zarr.storage import MemoryStore

    buffers: dict = {key: Buffer.from_bytes(content) for key, content in files.items()}
    store = MemoryStore(buffers)
    zarr.open_group(store, mode="r+", use_consolidated=False).attrs[DIGEST_ATTRIBUTE] = digest
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")
        zarr.consolidate_metadata(store)
    return {key: buffer.to_bytes() for key, buffer in buffers.items()}


def _storable(result: xr.Dataset) -> xr.Dataset:
    """A copy with plain types and no inherited encoding, in which only numbers are still lazy."""
    require_known_format(result.attrs, "This result")
    stacked = [dim for dim in result.dims if getattr(result.indexes.get(dim), "nlevels", 1) > 1]
    result = result.reset_index(stacked) if stacked else result
    for name in (*result.variables, *result.dims):
        _require_storable_name(name)
    variables = {name: _storable_variable(name, each) for name, each in result.variables.items()}
    attrs = _json_attrs(result.attrs, "the result") | {FORMAT_ATTRIBUTE: FORMAT_VERSION}
    attrs.pop(DIGEST_ATTRIBUTE, None)
    coords = {name: variables.pop(name) for name in result.coords}
    return _with_current_transform(xr.Dataset(variables, coords, attrs))


def _require_storable_name(name: Hashable) -> None:
    is_text = isinstance(name, str) and name not in ("", "zarr.json")
    if not is_text or str(name).startswith(".") or {"/", "\\"} & set(str(name)):
        raise UnmixError(
            f"{name!r} cannot name a variable or a dimension in zarr, which takes text with no "
            "slash or leading dot. Change it with .rename()."
        )


def _storable_variable(name: Hashable, variable: xr.Variable) -> xr.Variable:
    is_numeric = isinstance(variable.dtype, np.dtype) and variable.dtype.kind in "biufc"
    data = variable.data if is_numeric and variable.size else variable.to_numpy()
    if is_numeric:
        data = data.astype(data.dtype.newbyteorder("="), copy=False)
    elif data.dtype.kind in "UT":
        data = data.astype(object)  # the one form of text that both zarr formats specify
    attrs = _json_attrs(variable.attrs, repr(name))
    attrs.pop("coordinates", None)
    # Plain xarray finds the CRS only through the attribute.
    if "grid_mapping" in variable.encoding:
        attrs.setdefault("grid_mapping", variable.encoding["grid_mapping"])
    return xr.Variable(variable.dims, data, attrs)


def _json_attrs(attrs: Mapping, owner: str) -> dict:
    plain = {}
    for key, value in attrs.items():
        try:
            plain[str(key)] = json.loads(json.dumps(value, default=lambda array: array.tolist()))
        except (AttributeError, TypeError, ValueError, RecursionError) as error:
            raise UnmixError(
                f"The attribute {key!r} of {owner} is a {type(value).__name__}, which zarr cannot "
                "store. Turn it into text or numbers, or delete it."
            ) from error
    return plain


def _with_current_transform(result: xr.Dataset) -> xr.Dataset:
    """After a crop or a stride, the stated transform is still that of the whole scene."""
    mappings = [each for each in result.variables.values() if "GeoTransform" in each.attrs]
    transform = find_transform(result, *find_axes(result, map_dims(result))) if mappings else None
    if transform is not None:
        for mapping in mappings:
            mapping.attrs.update(grid_mapping(None, transform).attrs)
    return result
