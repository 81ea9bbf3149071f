import jax
import numpy as np

from jaxids.optimizers import create
from jaxids.optimizers.draws import as_index, as_normal
from tests.optimizers.driving import start


def test_no_draw_is_used_under_two_names_or_in_two_rounds():
    optimizer = create("gwo-rfo")
    state = start(optimizer, 9)
    rounds = [optimizer.draws(state._replace(generation=np.int32(told))) for told in (1, 2)]
    numbers = np.concatenate([draw.ravel() for draw in jax.tree.leaves(rounds)])
    assert len(np.unique(numbers)) > len(numbers) - 3  # two float32 draws can meet by chance
    assert abs(numbers.mean() - 0.5) < 0.05


def test_the_extreme_draws_stay_in_range():
    extremes = np.array([0, np.nextafter(np.float32(1), 0)], np.float32)
    assert np.isfinite(as_normal(extremes)).all()
    assert as_index(extremes, 180).tolist() == [0, 179]
