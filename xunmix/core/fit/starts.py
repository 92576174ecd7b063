"""Sets of endmembers that the search for the default model starts from."""

import math
from collections.abc import Iterator

import numpy as np

from xunmix.core.fit.likelihood import (
    FitProblem,
)
from xunmix.core.fit.pure_pixels import pure_pixels
from xunmix.core.mixing.linear import residuals
from xunmix.core.numerics.clustering import group_means, k_means, seed_at_random
from xunmix.core.numerics.jit import Array


def candidate_starts(problem: FitProblem, k: int, rng: np.random.Generator) -> Iterator[Array]:
    """Extreme pixels suit clean scenes and rare materials; extreme groups suit ragged scenes."""
    scores = problem.scores
    yield scores[pure_pixels(scores, k, "nfindr", rng)]
    shapes = scores / np.maximum(np.linalg.norm(scores, axis=1, keepdims=True), 1e-300)
    views = [scores, shapes] if problem.learn_brightness_sd else [scores]
    for view in views:
        groups = k_means(view, seed_at_random(view, 6 * k + 10, rng))
        centres, counts = group_means(scores, groups), np.bincount(groups)
        if len(centres) >= k:
            chosen = pure_pixels(group_means(view, groups), k, "nfindr", rng)
            yield centres[chosen]
            yield centres[_archetypes(centres, counts, chosen, problem.learn_brightness_sd)]
    if problem.learn_brightness_sd:
        yield scores[pure_pixels(shapes, k, "nfindr", rng)]
    yield scores[pure_pixels(views[-1], k, "vca", rng)]


def _archetypes(centres: Array, counts: Array, chosen: Array, shaded: bool) -> Array:
    """Swap the chosen centres for badly explained ones while the mixes then explain more."""

    def misfits(rows: Array) -> Array:
        left = residuals(centres, centres[rows], math.inf if shaded else 0)
        return counts * np.linalg.norm(left, axis=1)

    best = misfits(chosen)
    for _ in range(2 * len(chosen)):
        swaps = [
            np.where(np.arange(len(chosen)) == place, candidate, chosen)
            for candidate in np.setdiff1d(np.argsort(-best)[:4], chosen)
            for place in range(len(chosen))
        ]
        tried = [misfits(rows) for rows in swaps]
        winner = np.argmin([each.sum() for each in tried]) if swaps else None
        if winner is None or tried[winner].sum() > 0.98 * best.sum():
            break
        chosen, best = swaps[winner], tried[winner]
    return chosen
