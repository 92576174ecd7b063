"""The steps of ``nmf``, which ``sample`` starts with too."""

from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import xarray as xr
from scipy.optimize import linear_sum_assignment

from xunmix.core.check.verdict import FALSE_ALARM_RATE
from xunmix.core.classic import ClassicFit
from xunmix.core.count import count_materials
from xunmix.core.fit import PointFit, fit_point, most_endmembers
from xunmix.core.jit import Array
from xunmix.core.known import dependent_spectra
from xunmix.core.learned import Learned
from xunmix.errors import UnmixError
from xunmix.labelled import checks
from xunmix.labelled.align import Aligned, align_spectra, library_scale
from xunmix.labelled.assemble import assemble
from xunmix.labelled.learned import learned_variables, maps_of
from xunmix.labelled.names import unique_names
from xunmix.labelled.source import Sample, Source
from xunmix.labelled.spatial import check_spatial
from xunmix.model import SOLVERS, Model

MOST_ENDMEMBERS = 32
FIT_PIXELS, CLASSIC_PIXELS = 10240, 32768


@dataclass(frozen=True)
class Request:
    """The arguments of ``nmf``."""

    k: int | None
    model: Model
    init: Any
    fixed: Any
    seed: int
    solver: str = "newton"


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
    model, band = request.model, source.layout.band
    held, first = (
        None if spectra is None else align_spectra(spectra, source.cube, band)
        for spectra in (request.fixed, request.init)
    )
    given = [each for each in (held, first) if each is not None]
    allowed = np.all([each.covered for each in given], axis=0) if given else True
    size = CLASSIC_PIXELS if model.is_classic else FIT_PIXELS
    sample = source.sample(size, request.seed, request.k or 2, allowed)
    notes = [note for each in given for note in each.notes]
    fixed, start = (_in_cube_units(each, sample, notes) for each in (held, first))
    if request.k is None and first is None:
        k = max(count_materials(sample.values, MOST_ENDMEMBERS).n_endmembers, len(fixed), 2)
        notes.append(f"k was not given, so count() chose {k}.")
    else:
        k = request.k or len(start)
    _check_spectra(k, fixed, start)
    require_room(sample, k, fixed)
    rng = np.random.default_rng(request.seed)
    fit = fit_point(
        sample.values, k, model, rng, fixed, start if len(start) else None, request.solver
    )
    order, names = _order_and_names(fit.learned.endmembers, held, first, start)
    attrs = {"model": model.to_json(), "seed": request.seed, "n_fit_pixels": len(fit.rows)}
    attrs |= {"input_fingerprint": sample.fingerprint}
    if model.is_classic:
        attrs["weight_nmf"] = 1.0 if model.weight == "auto" else float(model.weight)
    coords = {name: _padded(coord, k) for name, coord in (held.coords if held else {}).items()}
    notes += _notes(fit, model, sample)
    return Found(fit, sample, order, names, coords, attrs, notes, _cautions(fit, order, names))


def _check(request: Request, source: Source) -> None:
    if not isinstance(request.model, Model):
        raise UnmixError(f"model={request.model!r} is no Model. Pass xunmix.Model(...).")
    if request.k is not None:
        checks.whole_number("k", request.k, 2, MOST_ENDMEMBERS)
    checks.whole_number("seed", request.seed, 0)
    check_spatial(request.model.spatial, source)
    if (
        checks.one_of("solver", request.solver, SOLVERS) != "newton"
        and not request.model.is_classic
    ):
        raise UnmixError(
            f"solver={request.solver!r} fits the classic model: model=Model.classic()."
        )


def _in_cube_units(spectra: Aligned | None, sample: Sample, notes: list[str]) -> Array:
    if spectra is None:
        return np.empty((0, sample.used.sum()))
    factor, note = library_scale(spectra.values[:, sample.used], sample.values)
    notes += [note] if note else []
    return spectra.values[:, sample.used] * factor


def _check_spectra(k: int, fixed: Array, start: Array) -> None:
    checks.whole_number("k", k, 2, MOST_ENDMEMBERS)
    if len(fixed) > k:
        raise UnmixError(f"fixed= has {len(fixed)} spectra, but k={k} counts them too. Raise k.")
    if len(start) not in (0, k):
        raise UnmixError(f"init= has {len(start)} distinct spectra, but k={k}. Give one for each.")
    for name, spectra in (("fixed", fixed), ("init", start)):
        if len(spectra) and len(dependent_spectra(spectra, "full")):
            raise UnmixError(
                f"In {name}=, one spectrum is a mix of the others. Replace or drop it."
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


def _order_and_names(
    endmembers: Array, held: Aligned | None, first: Aligned | None, start: Array
) -> tuple[Array, list[str]]:
    """Fixed spectra, then the rest as the user's start had them, or else the brightest first."""
    names = list(held.names) if held else []
    free = endmembers[len(names) :]
    if first is None:
        rank, own = -free.mean(axis=1), [f"em{i + 1}" for i in range(len(free))]
    else:
        rank = linear_sum_assignment(-endmembers @ np.linalg.pinv(start))[1][len(names) :]
        own = [first.names[i] for i in np.sort(rank)]
    order = np.concatenate([np.arange(len(names)), len(names) + np.argsort(rank)])
    return order, unique_names(names + own)


def _padded(coord: xr.Variable, k: int) -> xr.Variable:
    """A coordinate of the fixed spectra, blank for the learned ones."""
    blank = np.nan if coord.dtype.kind in "iuf" else ""
    values = np.array(
        [*coord.values, *[blank] * (k - coord.size)], object if blank == "" else float
    )
    return xr.Variable("endmember", values, coord.attrs)


def _notes(fit: PointFit, model: Model, sample: Sample) -> list[str]:
    notes = []
    if not fit.nonnegative and model.nonnegative == "auto":
        notes.append("The data are signed, so endmembers were allowed below zero.")
    if fit.n_outliers:
        notes.append(f"{fit.n_outliers} sampled pixels were unlike any other, and were not fitted.")
    if sample.n_rare:
        notes.append(f"{sample.n_rare} rare but alike pixels were added to the uniform sample.")
    return notes


def _cautions(fit: PointFit, order: Array, names: list[str]) -> list[str]:
    surplus, rivalled = (
        ", ".join(np.array(names)[flags[order]])
        for flags in (fit.doubts.surplus, fit.doubts.rivalled)
    )
    cautions = []
    if surplus:
        cautions.append(
            f"The data do not settle {surplus}: the pixels hold fewer than {len(names)} materials "
            "that stand out from the noise. Lower k, or see what count() finds."
        )
    if rivalled:
        cautions.append(
            f"The data do not settle {rivalled}: another set of endmembers fits as well, and no "
            "interval covers that choice. Try another k, or give known spectra with fixed=."
        )
    return cautions
