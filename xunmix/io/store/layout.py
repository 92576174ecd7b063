"""A result as files: everything small at once, and a key for each chunk of the lazy variables."""

import hashlib
import json
import warnings
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr

from xunmix.errors import UnmixError
from xunmix.io.store.metadata import DIGEST_ATTRIBUTE, ROOT_FILES

# Byte shuffling with LZ4 packs maps nearly as well as slower codecs, at the speed of a disk.
_BLOSC: dict[str, Any] = {"cname": "lz4", "clevel": 5}
_EAGER_CHUNK_BYTES = 8 * 2**20
_LARGEST_CHUNK_BYTES = 256 * 2**20


@dataclass(frozen=True)
class Chunking:
    """How the blocks of one lazy variable become files. It travels to the workers."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype
    zarr_format: int

    def key(self, index: tuple[int, ...]) -> str:
        if self.zarr_format == 2:
            return f"{self.name}/{'.'.join(map(str, index)) or '0'}"
        return "/".join([self.name, "c", *map(str, index)])

    def encode(self, block: Any) -> bytes:
        """Done here because a call to zarr for each chunk costs more than compressing it."""
        from numcodecs import Blosc

        values = np.asarray(block, self.dtype.newbyteorder("<"), order="C")
        if values.shape != self.shape:  # chunks at the edges are stored at full size
            short = np.subtract(self.shape, values.shape)
            values = np.pad(values, [(0, missing) for missing in short])
        return Blosc(shuffle=Blosc.SHUFFLE, **_BLOSC).encode(values.reshape(-1))


@dataclass(frozen=True)
class Layout:
    files: dict[str, bytes]  # all metadata, and the chunks of what is not lazy
    lazy: dict[Chunking, xr.Variable]  # in the chunks that they are stored in
    parts: dict[str, str]  # a digest of each thing that a resumed write must share
    digest: str


def lay_out(result: xr.Dataset, zarr_format: int) -> Layout:
    """Encode a tidy result in memory, so that whatever zarr refuses is refused before a write."""
    chunks = {str(name): _stored_chunks(each) for name, each in result.variables.items()}
    lazy = {
        Chunking(str(name), chunks[str(name)], each.dtype, zarr_format): each
        for name, each in result.variables.items()
        if each.chunks is not None
    }
    files = _encode(result, chunks, zarr_format)
    parts = _digests(files, result.attrs, lazy) | {"the zarr format": str(zarr_format)}
    digest = _digest(json.dumps(parts, sort_keys=True).encode())
    lazy = {chunking: _on_grid(each, chunking.shape) for chunking, each in lazy.items()}
    return Layout(_stamped(files, digest), lazy, parts, digest)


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


def _on_grid(variable: xr.Variable, shape: tuple[int, ...]) -> xr.Variable:
    """Irregular tiles only trade edges with their neighbours."""
    return variable.copy(deep=False, data=variable.data.rechunk(shape, method="tasks"))


def _encode(result: xr.Dataset, chunks: dict, zarr_format: int) -> dict[str, bytes]:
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
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Consolidated metadata is currently not part")
            outline.to_zarr(
                MemoryStore(buffers),
                encoding=encoding,
                zarr_format=zarr_format,
                consolidated=True,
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
    contents: dict[str, list[bytes]] = defaultdict(list)
    for key in sorted(set(files) - set(ROOT_FILES)):
        contents[f"variable {key.partition('/')[0]}"] += [key.encode(), files[key]]
    for key, value in attrs.items():
        contents[f"attribute {key}"].append(json.dumps(value, sort_keys=True).encode())
    for chunking, variable in lazy.items():
        # A dask name is a hash of every step that leads to the array.
        contents[f"the input of {chunking.name}"].append(variable.data.name.encode())
    return {name: _digest(*pieces) for name, pieces in contents.items()}


def _digest(*pieces: bytes) -> str:
    digest = hashlib.sha256()
    for piece in pieces:
        digest.update(piece)
    return digest.hexdigest()[:32]


def _stamped(files: dict[str, bytes], digest: str) -> dict[str, bytes]:
    """Add the digest to the group's attributes, wherever the format keeps them."""
    places = {".zattrs": (), ".zmetadata": ("metadata", ".zattrs"), "zarr.json": ("attributes",)}
    stamped = dict(files)
    for name in places.keys() & files.keys():
        attrs = document = json.loads(files[name])
        for step in places[name]:
            attrs = attrs[step]
        attrs[DIGEST_ATTRIBUTE] = digest
        stamped[name] = json.dumps(document, indent=1).encode()
    return stamped
