"""What the result of a blind fit says in words: notes, and cautions that are warned of too."""

import numpy as np

from xunmix.core.fit.methods import PointFit
from xunmix.core.numerics.jit import Array
from xunmix.core.posterior.draws import Draws
from xunmix.core.posterior.run import LEAST_ESS, MOST_RHAT
from xunmix.cube.source import Sample
from xunmix.model import Model


def fit_notes(fit: PointFit, model: Model, sample: Sample) -> list[str]:
    notes = []
    if not fit.nonnegative and model.nonnegative == "auto":
        notes.append("The data are signed, so endmembers were allowed below zero.")
    if fit.n_outliers:
        notes.append(f"{fit.n_outliers} sampled pixels were unlike any other, and were not fitted.")
    if sample.n_rare:
        notes.append(f"{sample.n_rare} rare but alike pixels were added to the uniform sample.")
    return notes


def unsettled_cautions(fit: PointFit, order: Array, names: list[str]) -> list[str]:
    surplus, rivalled = (
        ", ".join(np.array(names)[flags[order]])
        for flags in (fit.unsettled.surplus, fit.unsettled.rivalled)
    )
    cautions = []
    if surplus:
        cautions.append(
            f"The data do not settle {surplus}: the pixels hold fewer than {len(names)} materials "
            "that stand out from the noise. Lower k."
        )
    if rivalled:
        cautions.append(
            f"The data do not settle {rivalled}: another set of endmembers fits as well, and no "
            "interval covers that choice. Try another k, or give known spectra with fixed=."
        )
    return cautions


def convergence_cautions(draws: Draws, asked: int | None) -> list[str]:
    if draws.converged:
        return []
    rhat, bulk, tail = draws.diagnostics
    fix = "Raise draws=, or leave it out" if asked else "Check k, or ask for more draws="
    return [
        f"The chains did not converge: R-hat is {rhat.max():.3f} and should be under {MOST_RHAT}; "
        f"the effective sample size is {min(bulk.min(), tail.min()):.0f} and should be over "
        f"{LEAST_ESS}. Intervals are rough. {fix}."
    ]
