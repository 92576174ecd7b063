"""With dask's ``array.query-planning`` on, lazy cubes give what cubes in memory give.

Dask reads that setting on import, so this file runs itself as a script in a new process.
"""

import os
import subprocess
import sys
from pathlib import Path

import dask.array as da
import numpy as np
import pandas as pd
import pytest
import xarray as xr
from counted_cubes import scene, short_sample

import xunmix
from xunmix.errors import OutputExistsError

CUBE, SPECTRA = scene()
CALLS = {
    "abundances": lambda cube: cube.unmix.abundances(SPECTRA),
    "uncertain abundances": lambda cube: cube.unmix.abundances(SPECTRA, uncertainty=True),
    "nmf": lambda cube: cube.unmix.nmf(3),
    "sample": short_sample,
}


@pytest.mark.skipif(not hasattr(da, "array_expr_enabled"), reason="this dask is too old for it")
def test_calls_work_with_query_planning(tmp_path):
    setting = {"DASK_ARRAY__QUERY_PLANNING": "True"}
    run = subprocess.run(
        [sys.executable, __file__], cwd=tmp_path, env=os.environ | setting, capture_output=True
    )
    assert run.returncode == 0, run.stderr.decode()


def lazy_cubes():
    """One through xunmix's own reader, one through xarray's, and one in chunks to be joined."""
    np.save("cube.npy", CUBE.values)
    chunks = {"cube": {"chunks": (16, 96, 6)}}
    CUBE.to_dataset(name="cube").to_zarr("cube.zarr", zarr_format=2, encoding=chunks)
    return xunmix.open_cube("cube.npy"), xunmix.open_cube("cube.zarr"), CUBE.chunk(y=8, band=12)


def main():
    assert da.array_expr_enabled()
    cubes = lazy_cubes()
    for name, call in CALLS.items():
        expected = call(CUBE)
        for cube in cubes:
            result = call(cube)
            assert result.abundances.chunks, name
            np.testing.assert_array_equal(result.compute().abundances, expected.abundances, name)
            for part in (lambda maps: maps, lambda maps: maps.isel(endmember=1, x=slice(3))):
                values = part(result.abundances).values
                assert values.dtype == np.float32, name
                np.testing.assert_array_equal(values, part(expected.abundances), name)
            pd.testing.assert_frame_equal(result.unmix.totals(), expected.unmix.totals())

    path = Path("out.zarr")
    expected.unmix.to_zarr(path)
    xr.testing.assert_equal(xunmix.open_result(path).compute(), expected)
    with pytest.raises(OutputExistsError, match="This result still reads from"):
        xunmix.open_result(path).unmix.to_zarr(path, overwrite=True)


if __name__ == "__main__":
    main()
