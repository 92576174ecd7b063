"""The steps of ``sample``."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import ndtri

from xunmix import arguments, schema
from xunmix.calls.nmf import Request, blind_result, find_endmembers
from xunmix.calls.pixel_draws import check_size, with_pixel_draws
from xunmix.core.fit.classic import ClassicFit
from xunmix.core.fit.default import GeneralFit
from xunmix.core.noise.correlation import correlated_pixels
from xunmix.core.numerics.jit import Array
from xunmix.core.posterior.chain import MOVES
from xunmix.core.posterior.draws import Draws, draw_posterior
from xunmix.core.posterior.frames import frame_of, sampling_weight
from xunmix.core.posterior.model_error import Widening
from xunmix.core.posterior.run import Run
from xunmix.cube.source import Source
from xunmix.errors import UnmixError
from xunmix.model import Model
from xunmix.result.remarks import convergence_cautions
from xunmix.tiles.chains import chain_runner

MOST_CHAINS = 64
_MOST_DRAWN_VALUES = 2**28
_FEWEST_TO_HALVE = 4  # pixels; widening refits each half of them


@dataclass(frozen=True)
class Sampling:
    """The arguments that ``sample`` adds to those of ``nmf``."""

    chains: int
    draws: int | None
    interval: float
    moves: str
    pixel_draws: bool


def sample(source: Source, request: Request, sampling: Sampling) -> xr.Dataset:
    _check(source, request, sampling)
    found, model = find_endmembers(source, request), request.model
    fit, order, level = found.fit, found.order, sampling.interval
    halving, drawing, for_pixels, *chains = np.random.SeedSequence(request.seed).spawn(
        3 + sampling.chains
    )
    frame, widening = frame_of(fit, model), None
    values: dict[str, Any] = {}
    if model.widen and isinstance(fit.detail, GeneralFit) and len(fit.rows) >= _FEWEST_TO_HALVE:
        places, pixels = source.places(found.sample.position[fit.rows]), fit.detail.problem.pixels
        alike = values["correlated_pixels"] = correlated_pixels(
            pixels, fit.learned.endmembers, places
        )
        widening = Widening.of(fit.detail, places, alike > 1, np.random.default_rng(halving))
    with chain_runner() as runner:
        rngs = [np.random.default_rng(seed) for seed in chains]
        run = Run.warmed_up(frame.target, runner, sampling.moves == "fast", rngs)
        draws = draw_posterior(fit, frame, widening, run, sampling.draws, drawing)
    by_endmember = _endmember_variables(draws, level)
    values |= {
        name: each.take(order, schema.VARIABLES[name].dims.index("endmember"))
        for name, each in by_endmember.items()
    }
    values |= _noise_variables(draws, level)
    found = found._replace(cautions=found.cautions + convergence_cautions(draws, sampling.draws))
    learned, attrs = draws.learned, _attrs(draws, run, sampling, model)
    result = blind_result(source, model, found, learned, level, values, attrs)
    if sampling.pixel_draws:
        rng = np.random.default_rng(for_pixels)
        return with_pixel_draws(result, source, learned.reordered(order), found.sample.used, rng)
    return result


def _check(source: Source, request: Request, sampling: Sampling) -> None:
    arguments.whole_number("chains", sampling.chains, 1, MOST_CHAINS)
    arguments.interval_level(sampling.interval)
    arguments.one_of("moves", sampling.moves, MOVES)
    arguments.flag("pixel_draws", sampling.pixel_draws)
    k = request.k or 2
    if sampling.draws is not None:
        count = sampling.chains * arguments.whole_number("draws", sampling.draws, 2)
        if count * k * len(source.good) > _MOST_DRAWN_VALUES:
            raise UnmixError(
                f"{count} draws of these endmembers would pass the limit of "
                f"{_MOST_DRAWN_VALUES} values. Lower draws=, or leave it out."
            )
    if sampling.pixel_draws:
        check_size(source, sampling.chains * (sampling.draws or 300), k)


def _endmember_variables(draws: Draws, level: float) -> dict[str, Array]:
    spectra, (rhat, bulk, tail) = draws.endmembers, draws.diagnostics
    lower, upper = np.quantile(spectra, [0.5 - level / 2, 0.5 + level / 2], axis=(0, 1))
    values = {
        "endmembers_mode": draws.mode,
        "endmembers_sd": (spectra - spectra[0, 0]).std(axis=(0, 1)),
        "endmembers_lower": lower,
        "endmembers_upper": upper,
        "endmembers_draws": spectra.astype(np.float32),
        "rhat": rhat,
        "ess": np.minimum(bulk, tail),
        "ess_bulk": bulk,
        "ess_tail": tail,
    }
    if draws.frame.target.learn_absence:
        values["face_weight_draws"] = draws.absence
    return values | ({} if draws.widening is None else {"widening": draws.widths})


def _noise_variables(draws: Draws, level: float) -> dict[str, Array]:
    ratio, noise_sd = draws.noise_ratio, draws.fit.learned.noise_sd
    spread, bounds = float(ratio.std()), np.quantile(ratio, [0.5 - level / 2, 0.5 + level / 2])
    if np.ptp(noise_sd):  # each band has its own variance, from its own regression on the others
        spread = 1 / math.sqrt(2 * max(len(draws.fit.rows) - len(noise_sd), 1))
        bounds = ratio.mean() * np.exp(np.array([-1, 1]) * ndtri(0.5 + level / 2) * spread)
    return {
        "noise_sd_sd": spread * noise_sd,
        "noise_sd_lower": bounds[0] * noise_sd,
        "noise_sd_upper": bounds[1] * noise_sd,
        "noise_sd_draws": ratio * math.sqrt(np.mean(noise_sd**2)),
    }


def _attrs(draws: Draws, run: Run, sampling: Sampling, model: Model) -> dict[str, Any]:
    n_pixels, fit = len(run.target.scores), draws.fit.detail
    stopped = "converged" if draws.converged else "sweep limit"
    return {
        "method": "sample",
        "interval": float(sampling.interval),
        "moves": sampling.moves,
        "stopped": "draws reached" if sampling.draws else stopped,
        "converged": int(draws.converged),
        "n_sweeps": run.n_sweeps,
        "n_chain_pixels": n_pixels,
    } | ({"weight_sample": sampling_weight(model, fit)} if isinstance(fit, ClassicFit) else {})
