"""A scene larger than the memory of a local cluster, unmixed to zarr and read back.

The cube is simulated tile by tile and never stored. A real one comes from xunmix.open_cube.
"""

import pandas as pd
from common import options, save_figure, save_table
from distributed import Client
from landscape import landscape

import xunmix

if __name__ == "__main__":
    chosen = options(
        __doc__,
        side=(2400, "pixels along each side; 2400 make 2.3 GB"),
        workers=(2, "processes, each of one thread"),
        memory=(1000, "MB for each worker"),
    )
    scene = landscape(48 if chosen.quick else chosen.side)
    store = chosen.output / "landscape.zarr"
    cluster = {"n_workers": chosen.workers, "memory_limit": f"{chosen.memory} MB"}
    print(f"A cube of {scene.cube.nbytes / 1e6:.0f} MB on {cluster}")
    with Client(**cluster, threads_per_worker=1, host="127.0.0.1", dashboard_address=None):
        result = scene.cube.unmix.nmf(3)  # one pass finds the endmembers; the maps stay lazy
        result.unmix.match(scene.endmembers).unmix.to_zarr(store, overwrite=True)  # a second pass

        stored = xunmix.open_result(store)  # from here on, the cube is not needed
        shares = {"share": stored.unmix.totals().share}
        shares["truth"] = scene.abundances.mean(["y", "x"]).to_series()
        save_table(pd.DataFrame(shares), chosen.output / "large_shares.csv")
        save_figure(stored.unmix.plot(), chosen.output / "large.png")
