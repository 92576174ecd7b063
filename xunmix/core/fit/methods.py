"""The ways to fit. A new one is a class like these, and one entry of ``FIT_METHODS``.

No other module asks which way a fit took: whatever differs between them is a member of the class.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from xunmix.core.fit.classic import fit_classic
from xunmix.core.fit.default import fit_default
from xunmix.core.fit.identifiability import Unsettled, find_unsettled
from xunmix.core.fit.likelihood import fitted_model
from xunmix.core.fit.projected_gradient import projected_gradient
from xunmix.core.fit.pure_pixels import pure_pixels
from xunmix.core.fit.search import SEARCH_PIXELS, fit_from, make_problem, put_fixed_first
from xunmix.core.mixing.constraints import FULL
from xunmix.core.mixing.parameters import FittedModel
from xunmix.core.noise.correlation import correlated_pixels
from xunmix.core.noise.subspace import find_subspace
from xunmix.core.numerics.jit import Array
from xunmix.core.posterior.frames import Frame, classic_frame, default_frame, sampling_weight
from xunmix.core.posterior.model_error import Widening
from xunmix.model import Model

_FEWEST_TO_HALVE = 4  # pixels; widening refits each half of them


class FitInput(NamedTuple):
    pixels: Array  # (pixel, band), in random order
    k: int
    model: Model
    rng: np.random.Generator
    fixed: Array  # (endmember, band): the first endmembers keep these spectra
    start: Array | None = None  # (k, band), in place of the method's own search
    solver: str = "newton"


@dataclass(frozen=True)
class PointFit:
    detail: Any  # the method's own record, which only that method reads
    fitted: FittedModel
    rows: Array  # of the given pixels, those that informed the fit
    n_fixed: int
    n_outliers: int
    nonnegative: bool
    converged: bool
    unsettled: Unsettled


class FitMethod(Protocol):
    n_pixels: int  # the size of the sample that it is fitted to
    solvers: tuple[str, ...]
    has_presence: bool  # whether a material can be wholly absent, so that presence is mapped

    def takes(self, model: Model) -> bool:
        """Whether this is the way to fit the model."""

    def label(self, model: Model) -> str:
        """What a summary calls the model."""

    def fit(self, given: FitInput) -> PointFit:
        """The point estimate."""

    def attrs(self, model: Model) -> dict[str, Any]:
        """The attributes that it adds to every result."""

    def nmf_variables(self, fit: PointFit) -> dict[str, Any]:
        """The variables that it adds to a point estimate."""

    def sample_attrs(self, fit: PointFit, model: Model) -> dict[str, Any]:
        """The attributes that it adds to a posterior."""

    def frame(self, fit: PointFit, model: Model) -> Frame:
        """The distribution that the chains sample, and its coordinates."""

    def model_error(
        self, fit: PointFit, places: Array, rng: np.random.Generator
    ) -> tuple[Widening | None, dict[str, Any]]:
        """What widens the draws, if anything, and the variables that this adds to a posterior.

        ``places`` are the (pixel, 2) rows and columns of the pixels that informed the fit.
        """


class DefaultMethod:
    """Maximum marginal likelihood, with each term of the model that the scene shows."""

    n_pixels = 10240
    solvers: tuple[str, ...] = ("newton",)
    has_presence = True

    def takes(self, model: Model) -> bool:
        return not model.is_classic

    def label(self, model: Model) -> str:
        return "general"

    def fit(self, given: FitInput) -> PointFit:
        pixels, k, model, rng, fixed, start, _ = given
        fit = fit_default(pixels, k, model, rng, fixed, start)
        subspace = fit.problem.subspace
        return PointFit(
            fit,
            fitted_model(_with_exact(fixed, fit.endmembers), fit.best.mixture, subspace),
            fit.rows,
            len(fixed),
            fit.n_outliers,
            subspace.nonnegative,
            fit.best.settled,
            find_unsettled(fit.problem, fit.best, fit.others, model),
        )

    def attrs(self, model: Model) -> dict[str, Any]:
        return {}

    def nmf_variables(self, fit: PointFit) -> dict[str, Any]:
        return {}

    def sample_attrs(self, fit: PointFit, model: Model) -> dict[str, Any]:
        return {}

    def frame(self, fit: PointFit, model: Model) -> Frame:
        return default_frame(fit.detail)

    def model_error(
        self, fit: PointFit, places: Array, rng: np.random.Generator
    ) -> tuple[Widening | None, dict[str, Any]]:
        if len(fit.rows) < _FEWEST_TO_HALVE:
            return None, {}
        alike = correlated_pixels(fit.detail.problem.pixels, fit.fitted.endmembers, places)
        return Widening.of(fit.detail, places, alike > 1, rng), {"correlated_pixels": alike}


class ClassicMethod:
    """Volume NMF under white noise (Arngren, Schmidt and Larsen, 2009)."""

    n_pixels = 32768
    solvers: tuple[str, ...] = ("newton", "projected-gradient")
    has_presence = False

    def takes(self, model: Model) -> bool:
        return model.is_classic

    def label(self, model: Model) -> str:
        return f"classic, {model.volume} volume"

    def fit(self, given: FitInput) -> PointFit:
        pixels, k, model, rng, fixed, start, solver = given
        if start is None:
            start = pixels[pure_pixels(pixels, k, "nfindr", rng)]
        by = projected_gradient if solver == "projected-gradient" else None
        fit = fit_classic(pixels, put_fixed_first(start, fixed), model, len(fixed), by)
        # Rivals are compared by marginal likelihood, which only the default model has.
        few = pixels[:SEARCH_PIXELS]
        problem = make_problem(few, find_subspace(few, k, model, fixed), model, fixed)
        balanced = problem.subspace.scores(fit.balanced * fit.noise_sd)
        return PointFit(
            fit,
            FittedModel.plain(_with_exact(fixed, fit.endmembers), FULL, fit.noise_sd),
            np.arange(len(pixels)),
            len(fixed),
            0,
            fit.objective.nonnegative,
            fit.path.converged,
            find_unsettled(*fit_from(problem, balanced, model), [], model),
        )

    def attrs(self, model: Model) -> dict[str, Any]:
        return {"weight_nmf": 1.0 if model.weight == "auto" else float(model.weight)}

    def nmf_variables(self, fit: PointFit) -> dict[str, Any]:
        return {"objective": np.array(fit.detail.path.values)}

    def sample_attrs(self, fit: PointFit, model: Model) -> dict[str, Any]:
        return {"weight_sample": sampling_weight(model, fit.detail)}

    def frame(self, fit: PointFit, model: Model) -> Frame:
        return classic_frame(fit.detail, model)

    def model_error(
        self, fit: PointFit, places: Array, rng: np.random.Generator
    ) -> tuple[Widening | None, dict[str, Any]]:
        return None, {}


FIT_METHODS: list[FitMethod] = [ClassicMethod(), DefaultMethod()]


def method_for(model: Model) -> FitMethod:
    """The first way to fit that takes the model."""
    return next(method for method in FIT_METHODS if method.takes(model))


def _with_exact(fixed: Array, endmembers: Array) -> Array:
    return np.concatenate([fixed, endmembers[len(fixed) :]])
