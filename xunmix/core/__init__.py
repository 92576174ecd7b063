"""NumPy, SciPy and numba on plain arrays. Imports neither xarray nor dask."""
