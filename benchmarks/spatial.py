"""The spatial prior and the check of fit: ``python -m benchmarks.spatial [table ...]``."""

import sys
import tracemalloc
from functools import partial

import dask
import dask.array as da
import numpy as np
from scipy.ndimage import gaussian_filter
from scipy.optimize import nnls

import xunmix
from benchmarks.timing import timed
from tests.support import scenes
from tests.support.scenes import Case, image
from tests.support.scores import by_pixel

BLURS = (0.3, 0.4, 0.5, 0.7, 1.0, 1.5, 2.0)


def remixed(name, snr, shade=0.0):
    """A stored scene's reference maps and spectra, mixed afresh with white noise."""
    case, rng = scenes.stored(name), np.random.default_rng(1)
    values = (case.abundances @ case.spectra).reshape(case.cube.shape)
    values = values * np.exp(shade * rng.standard_normal((*values.shape[:2], 1)))
    return Case(image(scenes.with_noise(values, snr, rng)), case.spectra, case.abundances)


def shuffled(case):
    order = np.random.default_rng(2).permutation(len(case.abundances))
    values = case.pixels[order].reshape(case.cube.shape)
    return Case(image(values), case.spectra, case.abundances[order])


def map_cases():
    for name, snr in (("dc1", 20), ("misicnet_sim1", 20), ("jasper", 20), ("samson", 15)):
        yield f"{name}, {snr} dB", remixed(name, snr), "full"
        yield f"{name}, shuffled", shuffled(remixed(name, snr)), "full"
    yield "jasper, 10 dB", remixed("jasper", 10), "full"
    for constraint in ("scaled", "nonnegative", "none"):
        shade = 0.2 * (constraint == "scaled")
        yield f"misicnet_sim1, {constraint}", remixed("misicnet_sim1", 20, shade), constraint
    yield "jasper, 20 dB, scaled", remixed("jasper", 20, 0.2), "scaled"
    for effects in ((), ("coloured",), ("streaks",), ("variation",), ("outliers",), ("shade",)):
        case = scenes.hard_scene("usgs", 5, "patches", effects, 3, snr=20)
        yield f"patches {'+'.join(effects)}", case, "scaled" if "shade" in effects else "full"
    for maps in ("sparse", "mixed"):
        yield f"rough, {maps}", scenes.hard_scene("usgs", 5, maps, (), 3, snr=20), "full"


def error(maps, case):
    return np.sqrt(np.mean((by_pixel(maps) - case.abundances) ** 2))


def best_blur(case, constraint, plain):
    """Gaussian smoothing of the maps or of the cube, with the width that the truth favours."""
    errors = []
    for width in BLURS:
        cube = image(gaussian_filter(case.cube.values, (width, width, 0)))
        errors.append(
            error(cube.unmix.abundances(case.spectra, constraint=constraint).abundances, case)
        )
        errors.append(
            error(plain.copy(data=gaussian_filter(plain.values, (0, width, width))), case)
        )
    return min(errors)


def accuracy():
    print("| Scene | RMSE per pixel | Spatial | Ratio | Best Gaussian, ratio | Strength |")
    for name, case, constraint in map_cases():
        plain = case.cube.unmix.abundances(case.spectra, constraint=constraint).abundances
        result = case.cube.unmix.abundances(case.spectra, constraint=constraint, spatial="auto")
        before, after = error(plain, case), error(result.abundances, case)
        print(
            f"| {name} | {before:.4f} | {after:.4f} | {after / before:.3f} | "
            f"{best_blur(case, constraint, plain) / before:.2f} | {result.spatial_strength:g} |"
        )


def coverage():
    print("| Scene | Per pixel: RMSE, 90% coverage, width | Spatial: the same |")
    for name, case, constraint in map_cases():
        cells = []
        for spatial in (0, "auto"):
            result = case.cube.unmix.abundances(
                case.spectra, constraint=constraint, spatial=spatial, uncertainty=True
            )
            lower, upper = by_pixel(result.abundances_lower), by_pixel(result.abundances_upper)
            covered = (lower - 1e-6 <= case.abundances) & (case.abundances <= upper + 1e-6)
            width = (upper - lower).mean()
            cells.append(f"{error(result.abundances, case):.4f}, {covered.mean():.0%}, {width:.3f}")
        print(f"| {name} | {' | '.join(cells)} |")


def targets():
    """Lone pixels of one material in an even mix of the others, for each of five materials."""
    print("| Lone pixel's fraction, 20 dB | Per pixel: mean, RMSE | Spatial: the same |")
    spectra = scenes.stored("dc1").spectra
    for fraction in (1.0, 0.5, 0.25, 0.1):
        found = {0: [], "auto": []}
        for k in range(len(spectra)):
            pure, rng = np.eye(len(spectra))[k], np.random.default_rng(k)
            truth = np.tile((1 - pure) / (len(spectra) - 1), (64, 64, 1))
            truth[4::8, 4::8] += fraction * (pure - truth[0, 0])
            cube = image(scenes.with_noise(truth @ spectra, 20, rng))
            for spatial, values in found.items():
                maps = cube.unmix.abundances(spectra, spatial=spatial).abundances
                values.append(maps.values[k, 4::8, 4::8])
        cells = [
            f"{np.mean(each):.3f}, {np.sqrt(np.mean((np.array(each) - fraction) ** 2)):.3f}"
            for each in found.values()
        ]
        print(f"| {fraction} | {' | '.join(cells)} |")


def enlarged(k, maps, side, snr=20):
    """A float32 scene of 200 bands whose maps repeat, though its noise does not."""
    case = scenes.hard_scene("usgs", k, maps, (), 3)
    spectra, repeats = case.spectra[:, :200], side // scenes.SIDE
    tile = (case.abundances @ spectra).reshape(scenes.SIDE, scenes.SIDE, -1)
    values = np.random.default_rng(0).standard_normal((side, side, 200), np.float32)
    values *= np.sqrt(np.mean(tile**2)) * 10 ** (-snr / 20)
    values += np.tile(tile.astype(np.float32), (repeats, repeats, 1))
    return image(values), spectra


def chunking():
    print("| 384 x 384, chunks | Largest difference from memory: point | Posterior |")
    cube, spectra = enlarged(5, "patches", 384)
    options = [{"spatial": "auto", "uncertainty": each} for each in (False, True)]
    wholes = [cube.unmix.abundances(spectra, **each).abundances for each in options]
    for chunks in ({"y": 128, "x": 128}, {"y": 7}, {"y": 150, "x": 33, "band": 50}):
        lazy = [cube.chunk(chunks).unmix.abundances(spectra, **each) for each in options]
        gaps = [abs(a.abundances - b).max().values for a, b in zip(lazy, wholes, strict=True)]
        print(f"| {chunks} | {gaps[0]:.0e} | {gaps[1]:.0e} |")


def memory():
    print("| Lazy cube in chunks of 256 x 256 | MB | Peak MB: per pixel | Spatial |")
    tile, spectra = enlarged(4, "patches", 256)
    tile.unmix.abundances(spectra, spatial=16)  # compiles
    for shape in ((1024, 1024), (4096, 1024), (2048, 2048)):
        chunks = da.core.normalize_chunks(tile.shape, (*shape, 200))
        cube = image(da.map_blocks(lambda: tile.values.copy(), chunks=chunks, dtype=np.float32))
        peaks = []
        for spatial in (0, 16):
            tracemalloc.start()
            cube.unmix.abundances(spectra, spatial=spatial).abundances.mean().compute()
            peaks.append(f"{tracemalloc.get_traced_memory()[1] / 1e6:.0f}")
            tracemalloc.stop()
        print(f"| {shape[0]} x {shape[1]} | {cube.nbytes / 1e6:.0f} | {' | '.join(peaks)} |")


def cpu_seconds(call, repeats=2):
    return min(timed(call)[1] for _ in range(repeats))


def cost():
    print("| 512 x 512 x 200 float32 | Per pixel, s | Strength given | Auto |")
    for k, options in (
        (4, {}),
        (8, {}),
        (16, {}),
        (8, {"constraint": "scaled"}),
        (8, {"uncertainty": True}),
    ):
        cube, spectra = enlarged(k, "patches", 512)
        call = partial(cube.unmix.abundances, spectra, **options)
        base, *others = (cpu_seconds(partial(call, spatial=each)) for each in (0, 16, "auto"))
        ratios = " | ".join(f"{each / base:.1f} times" for each in others)
        print(f"| K={k} {options or ''} | {base:.2f} | {ratios} |")


def nnls_loop(spectra, pixels):
    """The sum to one is a heavily weighted extra band."""
    matrix = np.vstack([spectra.T, np.full(len(spectra), 100.0)])
    return [nnls(matrix, each) for each in np.column_stack([pixels, np.full(len(pixels), 100.0)])]


def speed():
    print("| K=8, 448 x 448 x 200, 30 dB | Posterior and check, us a pixel | nnls loop | Ratio |")
    for maps in ("patches", "sparse", "mixed"):
        cube, spectra = enlarged(8, maps, 448, 30)
        ours = cpu_seconds(partial(cube.unmix.abundances, spectra, uncertainty=True)) / 448**2
        pixels = cube.values.reshape(-1, 200)[::20].astype(float)
        theirs = cpu_seconds(partial(nnls_loop, spectra, pixels)) / len(pixels)
        print(f"| {maps} | {ours * 1e6:.1f} | {theirs * 1e6:.1f} | {theirs / ours:.1f} |")


def planted(effects, maps, share, seed):
    """A scene whose library lacks a material that makes up 30 to 100% of some pixels."""
    rng = np.random.default_rng([seed, 1])
    case = scenes.hard_scene("usgs", 4, maps, effects, seed)
    foreign = scenes.distinct_spectra(scenes.library("usgs"), 1, rng)[0]
    values, hit = case.pixels, rng.random(len(case.abundances)) < share
    values[hit] += rng.uniform(0.3, 1, (hit.sum(), 1)) * (
        foreign - case.abundances[hit] @ case.spectra
    )
    return image(values.reshape(case.cube.shape)), case.spectra, hit


def marks(effects, constraint, share):
    """Each of seven scenes' share of marks among true mixes, and among planted pixels."""
    for seed, maps in enumerate((*("patches", "sparse", "mixed") * 2, "patches"), 10):
        cube, spectra, hit = planted(effects, maps, share, seed)
        result = cube.unmix.abundances(spectra, constraint=constraint, uncertainty=True)
        marked = result.unexplained.values.ravel()
        yield marked[~hit].mean(), marked[hit].mean() if share else np.nan


def check():
    print("| Scene | False alarms, % | With 5% planted: false alarms | Found |")
    everything = ("shade", "variation", "coloured")
    for effects, constraint in (
        *(((each,) if each else (), "full") for each in ("", "coloured", "streaks", "variation")),
        *((each, c) for each in (("shade",), everything) for c in ("full", "scaled")),
    ):
        clean, mixed = (100 * np.array(list(marks(effects, constraint, s))).T for s in (0, 0.05))
        cells = [f"{x.mean():.1f} ({x.min():.1f} to {x.max():.1f})" for x in (clean[0], *mixed)]
        print(f"| {'+'.join(effects) or 'white noise'}, {constraint} | {' | '.join(cells)} |")


def real_marks():
    print("| DLR HySU, % marked | Whole scene | Road | Meadow between road and targets |")
    cube = xunmix.open_cube(scenes.DATA / "files" / "dlr_hysu" / "Full.tif").load()
    y, x = np.mgrid[:86, :123]
    road = (scenes.stored("dlr_hysu").cube.values[..., 15] > 0.085) & (x - y > 35)  # bright in blue
    meadow = (y > 45) & (y < 70) & (x > 66) & (x < 95)
    for name in ("endmembers_image", "endmembers"):
        spectra = np.load(scenes.DATA / "scenes" / "dlr_hysu.npz")[name]
        marked = 100 * cube.unmix.abundances(spectra, uncertainty=True).unexplained.values
        shares = (marked.mean(), marked[road].mean(), marked[meadow].mean())
        print(f"| {name} | {' | '.join(f'{each:.1f}' for each in shares)} |")


TABLES = (accuracy, coverage, targets, chunking, memory, cost, speed, check, real_marks)

if __name__ == "__main__":
    tables = {table.__name__: table for table in TABLES}
    with dask.config.set(scheduler="synchronous"):
        for name in sys.argv[1:] or tables:
            tables[name]()
            print()
