"""Methods that store a result."""

from collections.abc import Mapping
from os import PathLike

from xunmix.accessor.base import Methods
from xunmix.io.store import write_result


class StoreMethods(Methods):
    def to_zarr(
        self,
        path: str | PathLike[str],
        overwrite: bool = False,
        resume: bool = False,
        zarr_format: int = 2,
        storage_options: Mapping | None = None,
        progress: bool | None = None,
    ) -> None:
        """Write the result to a zarr store, computing all lazy maps in one pass.

        The store is built beside ``path`` and takes its place only once it is whole, so an
        interrupted write neither opens as a result nor harms the one it was to replace.

        Parameters
        ----------
        path
            A local path, or a URL such as ``s3://bucket/scene.zarr``.
        overwrite
            Replace a xunmix result at ``path``, or give up an interrupted write to it. Other
            folders, and a store that this result still reads from, are never replaced.
        resume
            Finish an interrupted write of the same fit and input, keeping its finished tiles.
            With none to finish, this is an ordinary write.
        zarr_format : {2, 3}
            Format 2 is read by more programs, GDAL among them.
        storage_options
            Passed to fsspec for a URL.
        progress
            Whether a long write shows a progress bar. By default it does, unless the dask
            setting ``xunmix.progress`` is False.

        Raises
        ------
        UnmixError
            If the path is taken, a resumed write is of another result, or the storage fails.

        See Also
        --------
        xunmix.open_result
        """
        write_result(self._obj, path, overwrite, resume, zarr_format, storage_options, progress)
