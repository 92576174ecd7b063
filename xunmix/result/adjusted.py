"""A result that is adjusted to reference fractions."""

from functools import partial
from typing import Any

import numpy as np
import xarray as xr

from xunmix import arguments, schema
from xunmix.core.adjustment import FEWEST_REFERENCES, Adjustment, learn_adjustment, reach_of
from xunmix.core.numerics.jit import Array
from xunmix.errors import UnmixError
from xunmix.result.intact import intact
from xunmix.result.reference import pair_with

_TERMS = ("adjust_factor", "adjust_matrix", "adjust_error", "adjust_count")
KINDS = ("mass", "moles", "volume", "area")
MAPS = ("abundances", "abundances_sd", "abundances_lower", "abundances_upper")
_OUTDATED = ("presence", "abundances_rival", "abundances_draws", "mass_factor")
_MOST_REFERENCES = 20_000  # more would take long, and change the fit by a thousandth


def adjust(
    result: xr.Dataset, reference: Any, interval: float | None, kind: str | None
) -> xr.Dataset:
    result = intact(result, "abundances")
    require_whole(result)
    kind = "the reference" if kind is None else arguments.one_of("kind", kind, KINDS)
    level = arguments.interval_level(
        result.attrs.get("interval", 0.9) if interval is None else interval
    )
    source = "abundances_unadjusted" if "abundances_unadjusted" in result else "abundances"
    pairs = pair_with(result, reference, [source])
    counts = (~np.isnan(pairs.known)).sum(axis=0)
    if not counts.any() or counts[counts > 0].min() < FEWEST_REFERENCES:
        raise UnmixError(
            f"adjust needs {FEWEST_REFERENCES} references on valid pixels for each material that "
            f"it is given, and has {dict(zip(pairs.names, counts.tolist(), strict=True))}."
        )
    _require_sums(pairs.known)
    rows = np.random.default_rng(0).permutation(len(pairs.known))[:_MOST_REFERENCES]
    # Cover on the ground is a share of the signal already, and its totals need the map's offset.
    is_cover = kind == "area" or "by" in result.attrs or result.rio.crs is not None
    weighed = kind in KINDS[:3] or not is_cover
    adjustment, shared = learn_adjustment(pairs.maps[source][rows], pairs.known[rows], weighed)
    terms = dict(zip(_TERMS, adjustment, strict=True))
    terms |= {"adjust_shared": shared}
    if pairs.names != [str(name) for name in result["endmember"].values]:
        result = result.assign_coords(endmember=np.array(pairs.names, object))
    notes = [*pairs.notes, f"The fractions were adjusted to {len(rows)} references."]
    return _with_terms(result, terms, level, notes).assign_attrs(fraction_kind=kind)


def unadjusted(result: xr.Dataset) -> xr.Dataset:
    """The model under an adjusted result: it has intervals only if it had them before."""
    if "adjust_matrix" not in result or result.attrs["adjusted_from"] == "posterior":
        return result
    return result.drop_vars(MAPS[1:], errors="ignore")


def adjusted_like(result: xr.Dataset, earlier: xr.Dataset, level: float) -> xr.Dataset:
    """A fresh result of an ``earlier`` one's model, with that one's adjustment if it has any."""
    if "adjust_matrix" not in earlier:
        return result
    require_whole(earlier)
    terms = {
        name: earlier[name].transpose(*schema.VARIABLES[name].dims).values
        for name in (*_TERMS, "adjust_shared")
    }
    # The matrix's rows keep the order in which it was learned, whatever the endmembers' is now.
    terms["adjust_matrix"] = terms["adjust_matrix"][earlier["adjust_row"].values]
    result = _with_terms(result, terms, level, ["The earlier result's adjustment was applied."])
    return result.assign_attrs(fraction_kind=earlier.attrs["fraction_kind"])


def _with_terms(
    result: xr.Dataset, terms: dict[str, Array], level: float, notes: list[str]
) -> xr.Dataset:
    found = result.get("abundances_unadjusted", result["abundances"]).variable
    origin = "posterior" if "abundances_sd" in result else "point"
    whole = found if found.chunks is None else found.chunk({"endmember": -1})
    maps = xr.apply_ufunc(
        partial(_maps, Adjustment(*(terms[name] for name in _TERMS)), level),
        whole,
        input_core_dims=[["endmember"]],
        output_core_dims=[["endmember"]] * len(MAPS),
        dask="parallelized",
        output_dtypes=[np.float32] * len(MAPS),
    )
    named = dict(zip(MAPS, maps, strict=True)) | {"abundances_unadjusted": found}
    variables = {
        name: xr.Variable(found.dims, each.transpose(*found.dims).data, found.attrs | title(name))
        for name, each in named.items()
    }
    for name, values in (terms | {"adjust_row": np.arange(found.sizes["endmember"])}).items():
        variables[name] = xr.Variable(schema.VARIABLES[name].dims, values, title(name))
    attrs = {"interval": level, "adjusted_from": result.attrs.get("adjusted_from", origin)}
    attrs["notes"] = "\n".join([*result.attrs.get("notes", "").splitlines(), *notes])
    return result.drop_vars(_OUTDATED, errors="ignore").assign(variables).assign_attrs(attrs)


def title(name: str) -> dict[str, str]:
    return {"long_name": schema.VARIABLES[name].description}


def _maps(adjustment: Adjustment, level: float, abundances: Array) -> tuple[Array, ...]:
    """The (..., endmember) values of ``MAPS``, a strip at a time to bound the memory."""
    flat = abundances.reshape(-1, abundances.shape[-1])
    out = np.empty((len(MAPS), *flat.shape), np.float32)
    reach = reach_of(level, adjustment.references)
    for first in range(0, len(flat), 16384):
        strip = slice(first, first + 16384)
        mean = adjustment.apply(flat[strip])
        sd = adjustment.sd(mean)
        out[:, strip] = mean, sd, np.maximum(mean - reach * sd, 0), np.minimum(mean + reach * sd, 1)
    return tuple(out.reshape(len(MAPS), *abundances.shape))


def require_whole(result: xr.Dataset) -> None:
    k = result.attrs.get("n_endmembers", result.sizes["endmember"])
    if result.sizes["endmember"] != k or k < 2:
        raise UnmixError(
            f"An adjustment needs at least two endmembers, and all {k} of the result's. Select "
            "after adjusting."
        )


def _require_sums(known: Array) -> None:
    sums, complete = np.nansum(known, axis=1), ~np.isnan(known).any(axis=1)
    typical = np.median(sums[complete]) if complete.any() else max(np.median(sums), 1)
    if abs(typical - 1) > 0.05:
        raise UnmixError(
            f"The reference's fractions sum to {typical:.2f}, and adjusted ones sum to one. Divide "
            "each reference by its sum, or leave out a material so that it takes the rest. For "
            "concentrations, pass units=."
        )
