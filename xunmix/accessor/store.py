"""Methods that store a result."""

from collections.abc import Hashable, Mapping

from xunmix.accessor.base import Methods
from xunmix.io.store import write_result
from xunmix.io.store.folders import Location


class StoreMethods(Methods):
    def to_zarr(
        self,
        path: Location,
        overwrite: bool = False,
        resume: bool = False,
        zarr_format: int | None = None,
        storage_options: Mapping | None = None,
        progress: bool | None = None,
        *,
        append_dim: Hashable | None = None,
    ) -> None:
        """Write the result to a zarr store, computing all lazy maps in one pass.

        The store is built beside ``path`` and takes its place only once it is whole, so an
        interrupted write neither opens as a result nor harms the one it was to replace.

        Parameters
        ----------
        path
            A local path, a URL such as ``s3://bucket/scene.zarr``, or a zarr store object such as
            an icechunk session's.
        overwrite
            Replace a xunmix result at ``path``, or give up an interrupted write to it. Other
            folders, and a store that this result still reads from, are never replaced.
        resume
            Finish an interrupted write of the same fit and input, keeping its finished tiles.
            With none to finish, this is an ordinary write.
        zarr_format : {2, 3}
            By default 2, which is read by more programs, GDAL among them. Icechunk gets 3.
        storage_options
            Passed to fsspec for a URL.
        progress
            Whether a long write shows a progress bar. By default it does, unless the dask
            setting ``xunmix.progress`` is False.
        append_dim
            Add this result's dates to those at ``path``, along this dimension; with no store there,
            start one. Another model, another grid or a repeated date is refused.

        Raises
        ------
        UnmixError
            If the path is taken, a resumed write is of another result, or the storage fails.

        See Also
        --------
        xunmix.open_result
        """
        write_result(
            self._obj, path, overwrite, resume, zarr_format, storage_options, progress, append_dim
        )
