"""The steps of ``sample``."""

import math
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import ndtri

from xunmix import arguments, schema
from xunmix.calls.nmf import Found, blind_result, find_endmembers
from xunmix.calls.options import NmfOptions, SampleOptions
from xunmix.calls.pixel_draws import check_size, with_pixel_draws
from xunmix.core.numerics.jit import Array
from xunmix.core.posterior.chain import MOVES
from xunmix.core.posterior.draws import Draws, draw_posterior
from xunmix.core.posterior.run import Run
from xunmix.cube.source import Source
from xunmix.errors import UnmixError
from xunmix.result.remarks import convergence_cautions
from xunmix.tiles.chains import chain_runner

MOST_CHAINS = 64
_MOST_DRAWN_VALUES = 2**28


def sample(source: Source, options: NmfOptions, sampling: SampleOptions) -> xr.Dataset:
    _check(source, options, sampling)
    found, model = find_endmembers(source, options), options.model
    fit, order, level = found.fit, found.order, sampling.interval
    halving, drawing, for_pixels, *chains = np.random.SeedSequence(options.seed).spawn(
        3 + sampling.chains
    )
    frame, widening, values = found.method.frame(fit, model), None, dict[str, Any]()
    if model.widen:
        places = source.places(found.sample.position[fit.rows])
        widening, values = found.method.model_error(fit, places, np.random.default_rng(halving))
    with chain_runner() as runner:
        rngs = [np.random.default_rng(seed) for seed in chains]
        run = Run.warmed_up(frame.target, runner, sampling.moves == "fast", rngs)
        draws = draw_posterior(fit, frame, widening, run, sampling.draws, drawing)
    by_endmember = _endmember_variables(draws, found, level)
    values |= {
        name: each.take(order, schema.VARIABLES[name].dims.index("endmember"))
        for name, each in by_endmember.items()
    }
    values |= _noise_variables(draws, found.as_reported(fit.fitted).noise_sd, level)
    found = found._replace(cautions=found.cautions + convergence_cautions(draws, sampling.draws))
    fitted = found.as_reported(draws.fitted)
    attrs = _attrs(draws, run, sampling) | found.method.sample_attrs(fit, model)
    result = blind_result(source, model, found, fitted, level, values, attrs)
    if sampling.pixel_draws:
        rng = np.random.default_rng(for_pixels)
        return with_pixel_draws(result, source, fitted, found.sample.used, rng)
    return result


def _check(source: Source, options: NmfOptions, sampling: SampleOptions) -> None:
    arguments.whole_number("chains", sampling.chains, 1, MOST_CHAINS)
    arguments.interval_level(sampling.interval)
    arguments.one_of("moves", sampling.moves, MOVES)
    arguments.flag("pixel_draws", sampling.pixel_draws)
    k = options.k or 2
    if sampling.draws is not None:
        count = sampling.chains * arguments.whole_number("draws", sampling.draws, 2)
        if count * k * len(source.good) > _MOST_DRAWN_VALUES:
            raise UnmixError(
                f"{count} draws of these endmembers would pass the limit of "
                f"{_MOST_DRAWN_VALUES} values. Lower draws=, or leave it out."
            )
    if sampling.pixel_draws:
        check_size(source, sampling.chains * (sampling.draws or 300), k)


def _endmember_variables(draws: Draws, found: Found, level: float) -> dict[str, Array]:
    spectra, mode = (found.space.spectra(x, found.fixed) for x in (draws.endmembers, draws.mode))
    rhat, bulk, tail = draws.diagnostics
    lower, upper = np.quantile(spectra, [0.5 - level / 2, 0.5 + level / 2], axis=(0, 1))
    values = {
        "endmembers_mode": mode,
        "endmembers_sd": (spectra - spectra[0, 0]).std(axis=(0, 1)),
        "endmembers_lower": lower,
        "endmembers_upper": upper,
        "endmembers_draws": spectra.astype(np.float32),
        "rhat": rhat,
        "ess": np.minimum(bulk, tail),
        "ess_bulk": bulk,
        "ess_tail": tail,
    }
    if draws.frame.target.learn_face_weight:
        values["face_weight_draws"] = draws.face_weight
    return values | ({} if draws.widening is None else {"widening": draws.widths})


def _noise_variables(draws: Draws, noise_sd: Array, level: float) -> dict[str, Array]:
    ratio = draws.noise_ratio
    relative_sd, bounds = float(ratio.std()), np.quantile(ratio, [0.5 - level / 2, 0.5 + level / 2])
    if np.ptp(draws.fit.fitted.noise_sd):
        # Each band has its own variance, from its own regression on the others.
        relative_sd = 1 / math.sqrt(2 * max(len(draws.fit.rows) - len(noise_sd), 1))
        bounds = ratio.mean() * np.exp(np.array([-1, 1]) * ndtri(0.5 + level / 2) * relative_sd)
    return {
        "noise_sd_sd": relative_sd * noise_sd,
        "noise_sd_lower": bounds[0] * noise_sd,
        "noise_sd_upper": bounds[1] * noise_sd,
        "noise_sd_draws": ratio * math.sqrt(np.mean(noise_sd**2)),
    }


def _attrs(draws: Draws, run: Run, sampling: SampleOptions) -> dict[str, Any]:
    stopped = "converged" if draws.converged else "sweep limit"
    return {
        "method": "sample",
        "interval": float(sampling.interval),
        "moves": sampling.moves,
        "stopped": "draws reached" if sampling.draws else stopped,
        "converged": int(draws.converged),
        "n_sweeps": run.n_sweeps,
        "n_chain_pixels": len(run.target.scores),
    }
