import numba
import numpy as np
import pytest
from scipy import special, stats

from xunmix.core.numerics import truncated_normal as normal

INTERVALS = [
    (-np.inf, np.inf), (-1, 0.5), (-0.3, 4), (0.1, 0.4), (1, np.inf), (3, 3.2), (7.9, 9),
    (40, np.inf), (40, 40.01), (40, 40.2), (-np.inf, -40), (-41, -40),
]  # fmt: skip


@numba.njit
def draws_between(rng, lower, upper, out):
    for i in range(len(out)):
        out[i] = normal.draw_between(rng, lower, upper)
    return out


@pytest.mark.parametrize(("lower", "upper"), INTERVALS)
def test_draws_follow_the_truncated_normal(lower, upper):
    draws = draws_between(np.random.default_rng(0), float(lower), float(upper), np.empty(20000))
    assert lower <= draws.min() <= draws.max() <= upper
    assert stats.kstest(draws, stats.truncnorm(lower, upper).cdf).pvalue > 1e-3


@pytest.mark.parametrize(("lower", "upper"), INTERVALS)
def test_mass_does_not_underflow(lower, upper):
    mass, fall = normal.scaled_mass(lower, upper)
    inside = np.clip(0, lower, upper)
    expected = stats.norm.logpdf(inside) - stats.truncnorm.logpdf(inside, lower, upper)
    assert np.log(mass) - fall == pytest.approx(expected, abs=1e-8)


@pytest.mark.parametrize("z", [-40, -8.1, -7.9, -1, 0, 2, 9])
def test_moments_of_the_positive_part(z):
    law = stats.truncnorm(-z, np.inf, loc=z)
    assert normal.positive_part(z) == pytest.approx((law.pdf(0), *law.stats()), rel=1e-5)


@pytest.mark.parametrize("x", [-5, -1, 0, 0.5, 3, 8, 40])
def test_quantile_inverts_the_tail(x):
    assert normal.log_cdf(-x) == pytest.approx(special.log_ndtr(-x), abs=1e-8)
    assert normal.upper_quantile(special.log_ndtr(-x)) == pytest.approx(x, abs=5e-6)
