"""Real scenes with a reference, and their scores. They are read from the data folder."""

import numpy as np

from tests.support.scenes import DATA, Case, image, stored
from xunmix.metrics import spectral_angles

REAL_SUITE = ("Samson", "Jasper Ridge", "Urban, 4", "Urban, 5", "Urban, 6", "Salinas A")


def real_case(name):
    if name.startswith("Urban"):
        file, k = np.load(DATA / "scenes" / "urban.npz"), name[-1]
        abundances = file[f"abundances{k}"].reshape(-1, int(k))
        return Case(image(file["cube"] * file["scale"]), file[f"endmembers{k}"], abundances)
    if name == "Salinas A":
        return labelled("salinas_a")
    return stored(name.split()[0].lower())


def labelled(name, classes=None):
    """The labelled pixels of these classes, or of all. The reference spectra are class means."""
    file = np.load(DATA / "scenes" / f"{name}.npz")
    values, labels = file["cube"] * file["scale"], file["labels"]
    members = labels[..., None] == (np.unique(labels)[1:] if classes is None else classes)
    spectra = np.array([values[each].mean(axis=0) for each in np.moveaxis(members, -1, 0)])
    values = np.where(members.any(axis=-1, keepdims=True), values, np.nan)
    return Case(image(values), spectra, members.reshape(-1, len(spectra)) * 1.0)


def scored(endmembers, abundances, case):
    """The mean angle in degrees, and the RMSE of (pixel, endmember) abundances.

    References differ in the scale of their endmembers, so the RMSE is the lesser of the plain one
    and that for endmembers that peak at one.
    """
    angles = spectral_angles(endmembers, case.spectra)
    plain = abundances[:, angles.partner.values]
    by_peak = plain * np.nanmax(endmembers[angles.partner.values], axis=1)
    by_peak /= by_peak.sum(axis=1, keepdims=True)
    errors = [np.sqrt(np.nanmean((each - case.abundances) ** 2)) for each in (plain, by_peak)]
    return float(angles.mean()), float(min(errors))


def lake_and_land(cube, result):
    """The mean share of the lake's main endmember, in the EnMAP mosaic's lake and on its land."""
    near, short = (
        cube.isel(band=int(np.abs(cube.wavelength.values - nm).argmin())) for nm in (860, 1650)
    )
    is_lake = (near < 0.03) & (short < 0.02)
    lake, land = (
        result.abundances.where(each).mean(["y", "x"]).values for each in (is_lake, ~is_lake)
    )
    return lake.max(), land[lake.argmax()]
