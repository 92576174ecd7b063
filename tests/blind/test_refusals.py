"""Bad arguments and cubes get an error that names the cause."""

import numpy as np
import pytest
import xarray as xr

from xunmix import Model, UnmixError


@pytest.mark.parametrize(
    ("call", "arguments", "message"),
    [
        ("nmf", {"k": 1}, "from 2 to 32"),
        ("nmf", {"k": 3.0}, "not a whole number"),
        ("nmf", {"k": 32}, "Use k=31 or fewer"),
        ("nmf", {"seed": -1}, "seed=-1"),
        ("nmf", {"model": "classic"}, "is no Model"),
        ("nmf", {"solver": "projected-gradient"}, r"Model.classic\(\)"),
        ("nmf", {"solver": "adam"}, "'newton'"),
        ("nmf", {"model": Model(spatial=1)}, "rows and columns"),
        ("nmf", {"variable": "cube"}, "for a Dataset"),
        ("sample", {"chains": 0}, "chains=0"),
        ("sample", {"draws": 1}, "draws=1"),
        ("sample", {"draws": 10**8}, "Lower draws="),
        ("sample", {"interval": 90}, "0.9 for 90%"),
        ("sample", {"moves": "nuts"}, "'gibbs'"),
        ("sample", {"pixel_draws": 10}, "True or False"),
        ("sample", {"pixel_draws": True, "draws": 200_000}, "Crop the cube"),
        ("count", {"seed": None}, "seed=None"),
        ("extract", {"k": None}, "k=None"),
        ("extract", {"k": 3, "method": "ppi"}, "'vca'"),
    ],
)
def test_bad_arguments(scene, call, arguments, message):
    with pytest.raises(UnmixError, match=message):
        getattr(scene.cube.unmix, call)(**arguments)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda cube: cube * np.nan, "no valid pixels"),
        (lambda cube: cube * 0 + 1, "constant"),
        (lambda cube: cube[:2], "at least 3 valid pixels"),
        (lambda cube: cube[:0], "empty"),
        (lambda cube: cube > 0.5, "bool values"),
        (lambda cube: cube.rename(pixel="candidate"), "Results use the name 'candidate'"),
        (lambda cube: cube.rename(pixel="rmse"), "Results use the name 'rmse'"),
        (lambda cube: xr.Dataset({"a": cube, "b": cube}), "Pass variable="),
    ],
)
def test_bad_cubes(scene, spoil, message):
    with pytest.raises(UnmixError, match=message):
        spoil(scene.cube).unmix.nmf(3)


def test_a_result_is_no_cube(fit):
    with pytest.raises(UnmixError, match="This is a result"):
        fit.unmix(3)


def test_negative_data_cannot_have_nonnegative_endmembers(scene):
    with pytest.raises(UnmixError, match="centred or negative"):
        (-scene.cube).unmix.nmf(3, model=Model.classic(nonnegative=True))
