import numpy as np

from xunmix.core.spatial.field import REACH, smooth


def test_a_line_without_edges_is_solved_as_a_dense_gaussian():
    rng = np.random.default_rng(0)
    values, weight = 0.1 * rng.standard_normal(REACH), rng.uniform(0.5, 2, REACH)
    steps = np.diff(np.eye(REACH), axis=0)
    cov = np.linalg.inv(np.diag(weight) + 1.5**2 * steps.T @ steps)
    for shape in ((1, REACH), (REACH, 1)):
        field = smooth(values.reshape(1, *shape), weight.reshape(shape), np.ones(1), 1.5)
        np.testing.assert_allclose(field.mean.ravel(), cov @ (weight * values), atol=1e-6)
        np.testing.assert_allclose(field.narrowing.ravel(), np.diag(cov) * weight, rtol=0.12)


def test_a_plane_that_is_measured_well_keeps_the_edge_of_a_noisy_one():
    step = np.repeat([0.0, 1.0], 10) * np.ones((2, 1, 1))
    weight, noise = np.ones((1, 20)), np.array([4.0, 1e-4])
    together = smooth(step, weight, noise, 100).mean[0, 0]
    alone = smooth(step[:1], weight, noise[:1], 100).mean[0, 0]
    assert together[10] - together[9] > 0.7
    assert alone[10] - alone[9] < 0.2


def test_a_pixel_is_felt_to_the_reach_and_no_further():
    values = np.zeros((1, 3, 2 * REACH))
    values[0, 1, 0] = 0.5
    mean = smooth(values, np.ones(values.shape[1:]), np.ones(1), 10).mean
    assert np.flatnonzero(mean[0, 1]).max() == REACH
