"""From a georeferenced file to a GeoTIFF of fractions, and each material's area."""

import rasterio
from common import options, save_figure, save_table
from landscape import PIXEL, landscape

import xunmix

if __name__ == "__main__":
    chosen = options(__doc__)
    scene, path = landscape(40 if chosen.quick else 200), chosen.output / "landscape.tif"
    # The input, as a sensor's processor might leave it: the wavelengths are the bands' names.
    names = tuple(f"{centre:g} nm" for centre in scene.cube.wavelength.values)
    scene.cube.transpose("band", "y", "x").assign_attrs(long_name=names).rio.to_raster(path)

    cube = xunmix.open_cube(path).unmix.label(exclude=[(1350, 1450), (1800, 1950)])
    result = cube.unmix.nmf(3).unmix.match(scene.endmembers)
    written = result.unmix.to_geotiff(chosen.output / "fractions.tif", overwrite=True)

    with rasterio.open(written) as file:
        print(f"Wrote {written}: {file.descriptions} in {file.crs}, {file.bounds}\n")
    totals = result.unmix.totals()
    totals["true_area_m2"] = scene.abundances.sum(["y", "x"]).to_series() * PIXEL**2
    save_table(totals, chosen.output / "areas.csv")
    save_figure(cube.unmix.plot(), chosen.output / "false_colour.png")
    save_figure(result.unmix.plot(), chosen.output / "landscape.png")
