import numpy as np
import pytest

from benchmarks.noisy import mse, white
from svsure_lib.denoisers import shrinkage
from svsure_lib.denoisers.blocks import in_blocks, in_local_modes
from svsure_lib.noise.covariance import Covariance
from svsure_lib.noise.pca import signal_rank


def in_one_block(rule, noisy, pilot=None, **options):
    """For (image, frequency) coefficients with white noise."""
    pilot = noisy if pilot is None else pilot
    return rule(noisy[None], pilot[None], np.ones((1, 1, noisy.shape[1])), **options)[0][0]


@pytest.mark.parametrize("shape", [(3, 9, 13), (2, 5, 2, 11), (1, 4, 4)])
def test_a_rule_that_changes_nothing_gives_the_stack_back(shape):
    stack, noise = white(shape), Covariance.of(1 + white(shape, 1) ** 2)

    def rule(noisy, pilot, spectrum):
        return noisy, 0.1 + noisy[:, 0, 0] ** 2

    result = in_blocks(rule, stack, noise, [4] * (len(shape) - 1), 4)
    np.testing.assert_allclose(result, stack, atol=1e-5)


@pytest.mark.parametrize("shape", [(16, 64), (120, 216), (150, 64)])
def test_local_pca_keeps_a_component_whole_and_next_to_no_noise(shape):
    draws, signal = white((20, *shape)), np.outer(white(shape[0], 1), white(shape[1], 2))
    assert mse([in_one_block(shrinkage.local_pca, each, removed=0) for each in draws], 0) < 0.005
    left, values, right = np.linalg.svd(signal + draws[0], full_matrices=False)
    kept = in_one_block(shrinkage.local_pca, signal + draws[0], removed=0)
    assert left[:, 0] @ kept @ right[0] == pytest.approx(values[0])


def test_kriging_is_the_posterior_mean():
    pilot, noisy = white((3, 3), 1) @ white((3, 27)), white((3, 27), 2)
    prior = pilot[:, 1:] @ pilot[:, 1:].T / 26
    expected = prior @ np.linalg.solve(prior + np.eye(3), noisy[:, 1:])
    kriged = in_one_block(in_local_modes(shrinkage.kriging), noisy, pilot)
    np.testing.assert_allclose(kriged[:, 1:], expected)


@pytest.mark.parametrize("rank", [0, 1, 5])
def test_the_rank_above_the_noise(rank):
    matrix = white((30, rank), 1) @ white((rank, 1000), 2) + white((30, 1000))
    assert signal_rank(np.linalg.eigvalsh(matrix @ matrix.T)[::-1], 1000) == rank
