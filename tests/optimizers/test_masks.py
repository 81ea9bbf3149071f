import jax
import numpy as np

from jaxids.optimizers import create
from tests.optimizers.driving import start


def test_masks_keep_the_upper_half_of_the_box():
    optimizer = create("gwo", for_masks=True)
    masks = optimizer.masks(start(optimizer, 9), np.array([[-1, -1e-6, 0, 1e-6, 1]]))
    assert masks.tolist() == [[False, False, False, True, True]]


def test_binary_firefly_keeps_its_noise_unless_told_otherwise():
    assert create("fa", for_masks=True).noise_decay == 1
    assert create("fa", {"noise_decay": 0.5}, for_masks=True).noise_decay == 0.5


def test_binary_firefly_samples_each_bit_afresh_in_each_round():
    optimizer = create("fa", {"mask_gain": 3}, for_masks=True)
    state, masks = start(optimizer, 9), jax.jit(optimizer.masks)
    position = np.array([-1, -0.2, 0, 0.5])
    positions = np.tile(position, (20_000, 1))

    sampled = masks(state, positions)
    np.testing.assert_allclose(sampled.mean(axis=0), 1 / (1 + np.exp(-3 * position)), atol=0.015)
    assert (sampled == masks(state, positions)).all()
    assert (sampled != masks(state._replace(generation=state.generation + 1), positions)).any()
