"""Methods that find the endmembers in a cube."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import xarray as xr

from xunmix.accessor.base import Methods
from xunmix.calls.count import count
from xunmix.calls.extract import extract
from xunmix.calls.nmf import nmf
from xunmix.calls.options import NmfOptions, SampleOptions
from xunmix.calls.sample import sample
from xunmix.core.numerics.blas import one_blas_thread
from xunmix.core.numerics.jit import compilation_notice
from xunmix.cube.pick import Variables
from xunmix.cube.source import Source
from xunmix.model import Model

_DEFAULT = Model()


class BlindMethods(Methods):
    def __call__(self, k: int | None = None, **options: Any) -> xr.Dataset:
        """Unmix the cube into k materials, with uncertainty. Short for :meth:`sample`."""
        return self.sample(k, **options)

    def sample(
        self,
        k: int | None = None,
        *,
        model: Model = _DEFAULT,
        init: Any = None,
        fixed: Any = None,
        chains: int = 4,
        draws: int | None = None,
        interval: float = 0.9,
        moves: str = "fast",
        pixel_draws: bool = False,
        seed: int = 0,
        variable: Variables = None,
    ) -> xr.Dataset:
        """Sample the posterior of endmembers and abundances, starting from :meth:`nmf`.

        The cube is read once now. Maps take one more pass, and stay lazy if the cube is.

        Parameters
        ----------
        k, model, init, fixed
            As for :meth:`nmf`.
        chains : int
            How many chains run side by side, through dask.
        draws : int, optional
            Draws of each chain. By default sampling goes on until R-hat is under 1.01 and the
            effective sample size over 400, or the chains' error is small beside the intervals.
        interval : float
            The probability within an interval.
        moves : {"fast", "gibbs"}
            "gibbs" keeps only the plain Gibbs moves, which mix hundreds of times more slowly.
        pixel_draws : bool
            Add ``abundances_draws``, in memory, if they take no more than 2 GB.
        seed, variable
            As for :meth:`nmf`.

        Returns
        -------
        Dataset
            Posterior means, with ``_sd``, ``_lower`` and ``_upper`` beside them, ``presence`` and
            the draws of the endmembers. Where chains ran, also ``rhat`` and ``ess``.

        Warns
        -----
        UnmixWarning
            If the chains did not converge, or the data do not settle an endmember. The result's
            ``warnings`` attribute says the same.

        Examples
        --------
        >>> result = xunmix.datasets.mixtures(3, n_pixels=500).cube.unmix(3)
        >>> result.abundances_sd.dims, result.attrs["stopped"]
        (('endmember', 'pixel'), 'converged')
        """
        sampling = SampleOptions(chains, draws, interval, moves, pixel_draws)
        with self._fitting(variable) as source:
            return sample(source, NmfOptions(k, model, init, fixed, seed), sampling)

    def nmf(
        self,
        k: int | None = None,
        *,
        model: Model = _DEFAULT,
        init: Any = None,
        fixed: Any = None,
        solver: str = "newton",
        seed: int = 0,
        variable: Variables = None,
    ) -> xr.Dataset:
        """Find the endmembers by volume NMF, and map them: a point estimate.

        The cube is read once now. Maps take one more pass, and stay lazy if the cube is.

        Parameters
        ----------
        k : int, optional
            The number of endmembers, fixed ones included, from 2 to 32. By default that of
            ``init``, or else what :meth:`count` finds.
        model : Model
            What a pixel is taken to be. The default learns that from the scene.
        init : DataArray, array or Dataset, optional
            k spectra to start from, in place of the search. The result takes their names.
        fixed : DataArray, array or Dataset, optional
            Known spectra. They come first in the result, and the rest are learned.
        solver : {"newton", "projected-gradient"}
            The second is that of Arngren et al. (2009), for the classic model only.
        seed : int
            The same seed gives the same result under any chunking and scheduler.
        variable : str or list of str, optional
            The cube's name in a Dataset that has several.

        Returns
        -------
        Dataset
            ``endmembers`` in the cube's units, the brightest first; ``abundances`` as fractions;
            ``rmse``; and the terms that the model learned.

        Examples
        --------
        >>> scene = xunmix.datasets.mixtures(4)
        >>> result = scene.cube.unmix.nmf(4)
        >>> bool(xunmix.metrics.spectral_angles(result, scene.endmembers).max() < 0.5)
        True
        """
        with self._fitting(variable) as source:
            return nmf(source, NmfOptions(k, model, init, fixed, seed, solver))

    def count(self, *, seed: int = 0, variable: Variables = None) -> xr.Dataset:
        """Estimate how many materials the cube holds, in one pass.

        Parameters
        ----------
        seed, variable
            As for :meth:`nmf`.

        Returns
        -------
        Dataset
            ``n_endmembers``; the plausible range, from ``n_endmembers_lower`` to
            ``n_endmembers_upper``; and the evidence along ``k``. A direction with ``over_noise``
            above one is signal. Where dozens are, as in real scenes, the count is the last whose
            ``over_rest`` is above 2/3, and the weaker ones are taken as the materials' variation.

        Examples
        --------
        >>> int(xunmix.datasets.mixtures(5).cube.unmix.count().n_endmembers)
        5
        """
        with self._fitting(variable) as source:
            return count(source, seed)

    def extract(
        self, k: int, method: str = "vca", *, seed: int = 0, variable: Variables = None
    ) -> xr.Dataset:
        """Take the k purest pixels as endmembers, and map them.

        Parameters
        ----------
        k : int
            The number of endmembers.
        method : {"vca", "nfindr", "spa"}
            Vertex component analysis, N-FINDR or successive projection. A large cube is searched
            through some 60000 of its pixels and any rare material.
        seed, variable
            As for :meth:`nmf`.

        Returns
        -------
        Dataset
            A result. Coordinates such as ``pixel_x`` and ``pixel_y`` say where each endmember is.

        Examples
        --------
        >>> found = xunmix.datasets.kernels(2).cube.unmix.extract(3, "spa")
        >>> found.pixel_kernel.dims
        ('endmember',)
        """
        with self._fitting(variable) as source:
            return extract(source, k, method, seed)

    @contextmanager
    def _fitting(self, variable: Variables) -> Iterator[Source]:
        with one_blas_thread(), compilation_notice():
            yield Source.of(self._obj, variable)
