"""The steps of ``sample``."""

import math
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import xarray as xr
from scipy.special import ndtri

from xunmix.core.frames import frame_of, sampling_weight
from xunmix.core.jit import Array
from xunmix.core.learned import Learned
from xunmix.core.neighbours import correlated_pixels
from xunmix.core.posterior import Draws, draw_posterior
from xunmix.core.sampler.chain import MOVES
from xunmix.core.sampler.run import LEAST_ESS, MOST_RHAT, passes
from xunmix.core.search import GeneralFit
from xunmix.core.widening import fit_errors, widened
from xunmix.errors import UnmixError
from xunmix.labelled import checks
from xunmix.labelled.blind import Found, Request, blind_result, find_endmembers
from xunmix.labelled.pixel_draws import check_size, with_pixel_draws
from xunmix.labelled.source import Source
from xunmix.model import Model
from xunmix.tiles.chains import chain_runner

MOST_CHAINS = 64
_MOST_DRAWN_VALUES = 2**28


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
    fit, order = found.fit, found.order
    chain_seeds, error_seeds, pixel_seeds = np.random.SeedSequence(request.seed).spawn(3)
    frame = frame_of(fit, model)
    with chain_runner() as runner:
        fast = sampling.moves == "fast"
        drawn = draw_posterior(frame, runner, sampling.chains, sampling.draws, fast, chain_seeds)
    own = drawn.endmembers
    if not frame.exact:
        own = own + (fit.learned.endmembers - own.mean(axis=(0, 1)))
    values = _chain_variables(drawn, fit.learned, order, sampling.interval)
    spectra = own
    if model.widen and isinstance(fit.detail, GeneralFit):
        places, rng = (
            source.places(found.sample.position[fit.rows]),
            np.random.default_rng(error_seeds),
        )
        problem = fit.detail.problem
        spectra = widened(own, fit_errors(fit.detail, places, rng), problem.subspace.departs, rng)
        ratios = [each.var(axis=(0, 1)).sum(axis=1) + 1e-300 for each in (spectra, own)]
        values["widening"] = np.sqrt(ratios[0] / ratios[1])[order]
        values["correlated_pixels"] = correlated_pixels(
            problem.pixels, fit.learned.endmembers, places
        )
    learned = _posterior_model(found, drawn, own, spectra)
    values |= _spectral_variables(
        learned.reordered(order), drawn.mode_shift[order], found, sampling.interval
    )
    attrs = _attrs(drawn, sampling, model)
    found = found._replace(cautions=found.cautions + _cautions(drawn, sampling))
    result = blind_result(source, model, found, learned, sampling.interval, values, attrs)
    if sampling.pixel_draws:
        rng = np.random.default_rng(pixel_seeds)
        return with_pixel_draws(result, source, learned.reordered(order), found.sample.used, rng)
    return result


def _check(source: Source, request: Request, sampling: Sampling) -> None:
    checks.whole_number("chains", sampling.chains, 1, MOST_CHAINS)
    checks.interval_level(sampling.interval)
    checks.one_of("moves", sampling.moves, MOVES)
    k = request.k if isinstance(request.k, int) else 2
    if sampling.draws is not None:
        count = sampling.chains * checks.whole_number("draws", sampling.draws, 2)
        if count * k * len(source.good) > _MOST_DRAWN_VALUES:
            raise UnmixError(
                f"{count} draws of these endmembers would pass the limit of "
                f"{_MOST_DRAWN_VALUES} values. Lower draws=, or leave it out."
            )
    if sampling.pixel_draws:
        check_size(source, sampling.chains * (sampling.draws or 300), k)


def _posterior_model(found: Found, drawn: Draws, own: Array, spectra: Array) -> Learned:
    """The fit's model, with the posterior's means. Widening does not move them."""
    learned, held = found.fit.learned, found.fit.n_fixed
    mean = own.mean(axis=(0, 1))
    if found.fit.nonnegative:
        mean, spectra = mean.clip(0), spectra.clip(0)
    mean[:held] = spectra[:, :, :held] = learned.endmembers[:held]
    return replace(
        learned,
        endmembers=mean,
        noise_sd=learned.noise_sd * drawn.noise_ratio.mean(),
        prior=replace(learned.prior, absence=drawn.absence.mean(axis=(0, 1))),
        draws=spectra,
    )


def _spectral_variables(
    learned: Learned, shift: Array, found: Found, level: float
) -> dict[str, Any]:
    draws, held = np.asarray(learned.draws), found.fit.n_fixed
    lower, upper = np.quantile(draws, [0.5 - level / 2, 0.5 + level / 2], axis=(0, 1))
    mode = np.maximum(learned.endmembers + shift, draws.min(axis=(0, 1)))
    mode[:held] = learned.endmembers[:held]
    return {
        "endmembers_mode": mode,
        "endmembers_sd": (draws - learned.endmembers).std(axis=(0, 1)),
        "endmembers_lower": lower,
        "endmembers_upper": upper,
        "endmembers_draws": draws.astype(np.float32),
    }


def _chain_variables(drawn: Draws, learned: Learned, order: Array, level: float) -> dict[str, Any]:
    rhat, bulk, tail = (each[order] for each in drawn.diagnostics)
    values = {"rhat": rhat, "ess": np.minimum(bulk, tail), "ess_bulk": bulk, "ess_tail": tail}
    ratio, noise_sd = drawn.noise_ratio, learned.noise_sd
    lower, upper = np.quantile(ratio, [0.5 - level / 2, 0.5 + level / 2])
    spread = ratio.std()
    if np.ptp(noise_sd):  # each band has its own variance, from its own residuals
        spread = 1 / math.sqrt(2 * drawn.n_pixels)
        lower, upper = ratio.mean() * np.exp(np.array([-1, 1]) * ndtri(0.5 + level / 2) * spread)
    values |= {"noise_sd_sd": spread * noise_sd, "noise_sd_lower": lower * noise_sd}
    values |= {"noise_sd_upper": upper * noise_sd}
    values["noise_sd_draws"] = ratio * math.sqrt(np.mean(noise_sd**2))
    if np.ptp(drawn.absence, axis=(0, 1)).any():
        values["face_weight_draws"] = drawn.absence[..., order]
    return values


def _attrs(drawn: Draws, sampling: Sampling, model: Model) -> dict[str, Any]:
    n_pixels = drawn.n_pixels
    converged = passes(drawn.diagnostics)
    stopped = "draws reached" if sampling.draws else "converged" if converged else "sweep limit"
    attrs = {"method": "sample", "interval": sampling.interval, "moves": sampling.moves}
    attrs |= {"stopped": stopped, "converged": int(converged), "n_sweeps": drawn.n_sweeps}
    attrs |= {"n_chain_pixels": n_pixels}
    return attrs | ({"weight_sample": sampling_weight(model, n_pixels)} if model.is_classic else {})


def _cautions(drawn: Draws, sampling: Sampling) -> list[str]:
    if passes(drawn.diagnostics):
        return []
    rhat, bulk, tail = drawn.diagnostics
    fix = "Raise draws=, or leave it out" if sampling.draws else "Check k, or ask for more draws="
    return [
        f"The chains did not converge: R-hat is {rhat.max():.3f} and should be under {MOST_RHAT}; "
        f"the effective sample size is {min(bulk.min(), tail.min()):.0f} and should be over "
        f"{LEAST_ESS}. Intervals are rough. {fix}."
    ]
