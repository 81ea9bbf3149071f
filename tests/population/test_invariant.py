"""A trial's result depends on neither its padding nor its neighbours."""

import functools
from dataclasses import replace

import chex
import jax
import jax.numpy as jnp
import numpy as np
import optax
import pytest
from flax.traverse_util import flatten_dict

from jaxids.models import FAMILIES, candidates
from jaxids.models.candidates import take
from jaxids.models.family import Layout
from jaxids.population.data import resize_array
from tests.population.plain_networks import PLAIN
from tests.population.support import (
    LAYOUT,
    SMALL,
    build_data,
    build_trainer,
    draw,
    part,
    small_space,
)

STEPS = 4
L2 = 1e-2
TRAIN = part(30, 1)._replace(weights=np.linspace(0.5, 1.5, 30, dtype=np.float32))
CASES = [
    *((model, LAYOUT, "sgd" if model == "cnn2" else "adam") for model in SMALL),
    ("lstm", LAYOUT._replace(length=1, channels=21), "sgd"),
]
close = functools.partial(chex.assert_trees_all_close, rtol=1e-3, atol=2e-5)


def build_single_bucket_trainer(model, values, mode="fused", **options):
    folds = [build_data(TRAIN, part(40, 2), model, seed=3)]
    options = {"solver": "sgd" if model == "cnn2" else "adam", "l2": L2} | options
    return build_trainer(model, values, mode, folds=folds, max_bucket_count=1, **options)


def train(trainer, values, step_count=STEPS):
    return trainer.train_trials(trainer.init_trials(values, STEPS), step_count)


def mixed_population(model, dropout):
    """The space's smallest and largest candidates, and one in between."""
    space = small_space(model, dropout=dropout, learning_rate=[5e-3, 1e-2])
    corners, drawn = candidates.corners(FAMILIES[model], space), draw(model, space, 1, seed=5)
    values = {name: np.concatenate([drawn[name], corners[name]]) for name in drawn}
    values["batch_size"][:] = 20, 12, 32
    for index, name in enumerate(name for name in values if name.endswith("activation")):
        values[name][:] = np.roll(range(3), index)
    if model == "step-mlp":
        values["steps"][0], values["balance"][1], values["anneal"][:] = 5, 0.5, (0.5, 0.75, 1)
    return values


def plain_optimizer(solver, named):
    if "anneal" not in named:
        return getattr(optax, solver)(named["learning_rate"])
    falling = round(named["anneal"] * STEPS)
    rate = optax.linear_schedule(named["learning_rate"], 0, falling, STEPS - falling)

    def is_kernel(params):
        return {layer: {name: name == "kernel" for name in one} for layer, one in params.items()}

    return optax.adamw(rate, weight_decay=named["weight_decay"], mask=is_kernel)


def plain_weights(named):
    totals = np.bincount(TRAIN.labels, TRAIN.weights)
    weights = TRAIN.weights * totals[TRAIN.labels] ** -named.get("balance", 0)
    return weights / weights.mean()


@pytest.mark.gpu
@pytest.mark.parametrize(("model", "layout", "solver"), CASES)
def test_padded_trial_equals_plain_flax_network_trained_alone(model, layout, solver):
    family, values = FAMILIES[model], mixed_population(model, dropout=0.0)
    trainer = build_single_bucket_trainer(model, values, layout=layout, solver=solver)
    data = build_data(TRAIN, part(40, 2), model, seed=3)
    trials = trainer.evaluate_trials(trainer.init_trials(values, STEPS))
    initial = [trainer.extract_params(trials, index) for index in (0, 1)]
    trials = trainer.train_trials(trials, 1)
    after_one_step = trainer.export_state(trials)
    trials = trainer.train_trials(trials, STEPS)
    probabilities = trainer.predict_probabilities(trials)
    inputs, held_out = (one.rows.reshape(-1, *layout[:2]) for one in (TRAIN, part(40, 2)))

    for index, params in enumerate(initial):
        space = small_space(model, batch_size=[12, 20, 32])
        named = candidates.unstack(family, space, values)[index]
        plain = functools.partial(PLAIN[model], values=named)

        @jax.jit
        @jax.grad
        def compute_gradients(params, rows, plain=plain, named=named):
            logits = plain(params, x=jnp.asarray(inputs)[rows], training=True)
            labels, weights = (
                jnp.asarray(column)[rows] for column in (TRAIN.labels, plain_weights(named))
            )
            losses = optax.softmax_cross_entropy_with_integer_labels(logits, labels)
            kernels = [w for one in params.values() for n, w in one.items() if "kernel" in n]
            return jnp.mean(weights * losses) + L2 * sum(jnp.sum(w**2) for w in kernels)

        optimizer = plain_optimizer(solver, named)
        state, update = optimizer.init(params), jax.jit(optimizer.update)
        for step in range(STEPS):
            rows, is_unpadded = jax.device_get(data.get_batch(step, named["batch_size"], 32))
            gradients = compute_gradients(params, rows[is_unpadded])
            if step == 0 and solver == "adam":  # Adam's update hides the scale of a gradient
                for path, gradient in flatten_dict(gradients, sep="/").items():
                    moment = after_one_step[f"{index}/first_moment/{path}"]
                    close(10 * resize_array(moment, gradient.shape), gradient)
            updates, state = update(gradients, state, params)
            params = jax.tree.map(np.add, params, updates)

        trained = trainer.extract_params(trials, index)
        if model == "cnn2":
            params["norm"]["running"] = trained["norm"]["running"]
        close(trained, params)
        logits = jax.jit(functools.partial(plain, training=False))(params, x=held_out)
        close(probabilities[index], jax.nn.softmax(logits))
        sizes = [leaf.size for leaf in jax.tree.leaves(trained)]
        assert family.parameters(take(values, index), layout) == sum(sizes)
        padded = trainer.export_weights(trials, index).values()
        assert sum(map(np.count_nonzero, padded)) <= sum(sizes)


@pytest.mark.parametrize("model", SMALL)
def test_initial_weights_and_dropout_do_not_depend_on_padding_or_mode(model):
    def train_params(values, mode):
        trainer = build_single_bucket_trainer(model, values, mode)
        trials = train(trainer, values)
        return [trainer.extract_params(trials, index) for index in range(len(values["dropout"]))]

    values = mixed_population(model, dropout=0.4)
    together = train_params(values, "fused")
    close(together[:1], train_params(take(values, [0]), "cores"))
    close(together, train_params(values, "cores"))  # these skip their padded layers
    with pytest.raises(AssertionError):
        close(together, train_params(mixed_population(model, dropout=0.0), "fused"))


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("model", "shape"), [("lstm", (1, 21)), ("mlp", (21, 1)), ("tcn", (21, 1))]
)
def test_padded_features_change_no_weight_and_no_score(model, shape):
    values, layout, results = mixed_population(model, dropout=0.4), Layout(*shape, 3), []
    for count in (0, 30):
        trainer = build_single_bucket_trainer(model, values, layout=layout, max_feature_count=count)
        assert max(trainer.spec.layout[:2]) == max(count, 21)
        trials = trainer.evaluate_trials(train(trainer, values))
        results.append((trainer.extract_params(trials, 0), trials.scores))
    close(*results)


def test_batch_in_slices_trains_as_whole_batch(monkeypatch):
    values, results = take(mixed_population("tcn", dropout=0.4), [0]), []
    for rows in (8, 0):
        monkeypatch.setitem(FAMILIES, "tcn", replace(FAMILIES["tcn"], max_slice_rows=rows))
        trainer = build_single_bucket_trainer("tcn", values, "cores")
        assert trainer.plan.buckets[0].slice_rows == rows
        results.append(trainer.extract_params(train(trainer, values), 0))
    close(*results)


def test_batch_norm_averages_the_batches_it_has_seen():
    family, values = FAMILIES["cnn2"], mixed_population("cnn2", dropout=0.0)
    values["learning_rate"][:], values["batch_size"][0] = 0, 15
    trainer, own = build_single_bucket_trainer("cnn2", values), take(values, 0)
    params = trainer.extract_params(train(trainer, values, [STEPS, 2 * STEPS + 1, 1]), 0)
    shape, context = family.exact_shape(own, LAYOUT), family.context(own, LAYOUT)
    features = family.apply(shape, LAYOUT, params, TRAIN.rows, context).features
    assert features.any()
    close(params["norm"]["running"][0], features.mean(axis=0))


def test_epoch_shows_every_row_once_in_a_new_order():
    data = build_data(part(50, 1), part(10, 2))
    batches = [jax.device_get(data.get_batch(step, 16, 24)) for step in range(8)]
    seen = np.concatenate([rows[is_unpadded] for rows, is_unpadded in batches]).reshape(2, 50)
    assert (np.sort(seen) == np.arange(50)).all()
    assert len(set(seen[0, :16]) & set(seen[1, :16])) < 12
