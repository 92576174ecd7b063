"""The steps of ``nmf``, which ``sample`` starts with too."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import xarray as xr

from xunmix import arguments
from xunmix.calls.given_spectra import GivenSpectra, align_given, check_given, order_and_names
from xunmix.calls.maps import learned_variables, maps_of
from xunmix.calls.spatial_prior import check_spatial
from xunmix.core.fit.classic import ClassicFit
from xunmix.core.fit.methods import PointFit, fit_point, most_endmembers
from xunmix.core.fit.model_order import Count, count_materials
from xunmix.core.fit_check.pvalues import FALSE_ALARM_RATE
from xunmix.core.mixing.parameters import Learned
from xunmix.core.numerics.jit import Array
from xunmix.cube.source import Sample, Source
from xunmix.errors import UnmixError
from xunmix.model import SOLVERS, Model
from xunmix.result.build import assemble
from xunmix.result.remarks import doubt_cautions, fit_notes

FIT_PIXELS, CLASSIC_PIXELS = 10240, 32768


@dataclass
class Request:
    """The arguments of ``nmf``."""

    k: int | None
    model: Model
    init: Any
    fixed: Any
    seed: int
    solver: str = "newton"

    def __post_init__(self) -> None:
        if self.k is not None:
            self.k = arguments.n_endmembers(self.k)


class Found(NamedTuple):
    """A point fit, and all that a result says about how it came to be."""

    fit: PointFit
    sample: Sample
    order: Array  # of the fit's endmembers in the result
    names: list[str]
    coords: dict[Hashable, xr.Variable]
    attrs: dict[str, Any]
    notes: list[str]
    cautions: list[str]


def nmf(source: Source, request: Request) -> xr.Dataset:
    found = find_endmembers(source, request)
    fit, values = found.fit, {}
    if isinstance(fit.detail, ClassicFit):
        values["objective"] = np.array(fit.detail.path.values)
    attrs = {"method": "nmf", "stopped": "converged" if fit.converged else "step limit"}
    return blind_result(source, request.model, found, fit.learned, None, values, attrs)


def blind_result(
    source: Source,
    model: Model,
    found: Found,
    learned: Learned,
    interval: float | None,
    values: dict[str, Any],
    attrs: dict[str, Any],
) -> xr.Dataset:
    """``learned`` is in the fit's order, and ``values`` are in the result's."""
    sample, learned, doubts = found.sample, learned.reordered(found.order), found.fit.doubts
    uniform = sample.values[sample.n_rare :]
    attrs = attrs | ({} if interval is None else {"false_alarm_rate": FALSE_ALARM_RATE})
    values = values | learned_variables(learned, uniform)
    values["settled"] = ~(doubts.rivalled | doubts.surplus)[found.order]
    values |= maps_of(
        source, learned, sample.used, interval, None, not model.is_classic, model.spatial,
        pixels=uniform,
    )  # fmt: skip
    return assemble(
        source,
        sample.used,
        found.names,
        values,
        {"constraint": learned.constraint, **found.attrs, **attrs},
        notes=found.notes,
        cautions=found.cautions,
        endmember_coords=found.coords,
    )


def find_endmembers(source: Source, request: Request) -> Found:
    _check(request, source)
    model = request.model
    aligned, covered = align_given(source, request.fixed, request.init)
    size = CLASSIC_PIXELS if model.is_classic else FIT_PIXELS
    sample = source.sample(size, request.seed, request.k or 2, covered)
    fixed, start = (GivenSpectra.of(each, sample) for each in aligned)
    k, notes = request.k or len(start), list(dict.fromkeys(fixed.notes + start.notes))
    if not k:
        k = max(count_in(sample).n_endmembers + fixed.n_black, len(fixed), 2)
        notes.append(f"k was not given, so count() chose {k}.")
    check_given(k, fixed, start)
    _check_sign(model, sample)
    require_room(sample, k, fixed.values)
    rng, first = np.random.default_rng(request.seed), start.values if len(start) else None
    fit = fit_point(sample.values, k, model, rng, fixed.values, first, request.solver)
    order, names = order_and_names(fit.learned.endmembers, fixed, start)
    notes += fit_notes(fit, model, sample)
    attrs = _attrs(request, fit, sample)
    cautions = doubt_cautions(fit, order, names)
    return Found(fit, sample, order, names, fixed.padded_coords(k), attrs, notes, cautions)


def count_in(sample: Sample) -> Count:
    require_room(sample, 2, sample.values[:0])
    return count_materials(sample.values, arguments.MOST_ENDMEMBERS)


def _attrs(request: Request, fit: PointFit, sample: Sample) -> dict[str, Any]:
    model = request.model
    attrs = {"model": model.to_json(), "seed": int(request.seed), "n_fit_pixels": len(fit.rows)}
    if model.is_classic:
        attrs["weight_nmf"] = 1.0 if model.weight == "auto" else float(model.weight)
    return attrs | {"input_fingerprint": sample.fingerprint}


def _check(request: Request, source: Source) -> None:
    if not isinstance(request.model, Model):
        raise UnmixError(f"model={request.model!r} is no Model. Pass xunmix.Model(...).")
    arguments.whole_number("seed", request.seed, 0)
    check_spatial(request.model.spatial, source)
    if (
        arguments.one_of("solver", request.solver, SOLVERS) != "newton"
        and not request.model.is_classic
    ):
        raise UnmixError(
            f"solver={request.solver!r} fits the classic model: model=Model.classic()."
        )


def _check_sign(model: Model, sample: Sample) -> None:
    if model.nonnegative is True and sample.values.mean() < np.abs(sample.values).mean() / 100:
        raise UnmixError(
            "The cube is centred or negative, so no mix of non-negative endmembers comes near "
            'it. Leave nonnegative= at "auto".'
        )


def require_room(sample: Sample, k: int, fixed: Array) -> None:
    """Refuse more endmembers than the pixels could hold even without noise."""
    n_pixels, n_bands = sample.values.shape
    if n_pixels < k:
        raise UnmixError(
            f"{k} endmembers need at least {k} valid pixels, and the cube has {n_pixels}. "
            "Use more of the scene, or map known spectra with abundances()."
        )
    most = most_endmembers(sample.values, fixed)
    if most == 1:
        raise UnmixError(
            "The cube is constant: all its valid pixels are the same, so there is nothing to "
            "unmix. Check the selection, and how the file was read."
        )
    if k > most:
        raise UnmixError(
            f"k={k} is more endmembers than the data can hold: over {n_bands} used bands, the "
            f"pixels are exact mixes of {most}. Use k={most} or fewer, or leave k out."
        )
