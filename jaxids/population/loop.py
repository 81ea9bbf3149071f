"""The training loop, as pure functions over a trial batch: trials stacked on a leading axis."""

import dataclasses
import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import optax
from flax.traverse_util import flatten_dict, unflatten_dict
from jax import Array, lax
from jax.flatten_util import ravel_pytree
from jax.typing import ArrayLike

from jaxids.models import noise
from jaxids.models.family import Column, Context, Outputs, Values
from jaxids.population import ragged, solver
from jaxids.population.data import TrainingData, get_namespace
from jaxids.population.fitness import Score, Tally, tally
from jaxids.population.solver import Coefficients, Parameter
from jaxids.population.specs import Bucket, TrainingSpec

PATH_SEPARATOR = "/"


class TrialState(NamedTuple):
    parameters: dict[str, Parameter]  # by Flax path
    step: Array


def init_trials(
    spec: TrainingSpec, bucket: Bucket, values: Values, data: TrainingData
) -> TrialState:
    """Return the initial state of the configurations in `values`."""

    def init_trial(values: Values) -> TrialState:
        context = _build_context(spec, values, data)
        # A branch cannot create parameters.
        policy = dataclasses.replace(context.policy, skips_padded_layers=False)
        context = context._replace(fitted=data.fitted, policy=policy)
        params = spec.family.initial_params(bucket.shape, spec.layout, context)
        parameters = {
            path: solver.init_parameter(
                pack_kernel(spec, bucket, path, array, values), spec.solver, policy.storage_dtype
            )
            for path, array in flatten_dict(params, sep=PATH_SEPARATOR).items()
        }
        return TrialState(parameters, jnp.int32(0))

    return _map_trials(spec, init_trial, values)


def train_segment(
    spec: TrainingSpec,
    bucket: Bucket,
    state: TrialState,
    values: Values,
    step_counts: Array,
    data: TrainingData,
) -> TrialState:
    """Run `bucket.segment_steps` steps. A trial that reaches its `step_counts` stays unchanged."""

    def train_trial(state: TrialState, values: Values, step_count: Array) -> TrialState:
        context = _build_context(spec, values, data)

        def run_step(_: Array, state: TrialState) -> TrialState:
            is_active = state.step < step_count
            arguments = (state.parameters, context, data, state.step, is_active)
            return TrialState(_train_step(spec, bucket, *arguments), state.step + is_active)

        return lax.fori_loop(0, bucket.segment_steps, run_step, state)

    with _set_precision(spec):
        return _map_trials(spec, train_trial, state, values, step_counts)


def train_until(
    spec: TrainingSpec,
    bucket: Bucket,
    state: TrialState,
    values: Values,
    step_counts: Array,
    data: TrainingData,
) -> TrialState:
    """Run segments until every trial has reached its `step_counts`, or diverged."""

    def is_pending(state: TrialState) -> Array:
        # A non-finite gradient reaches every layer, so the smallest array shows divergence.
        weights = min((one.weights for one in state.parameters.values()), key=jnp.size)
        is_finite = jnp.isfinite(weights).reshape(len(weights), -1).all(axis=1)
        return jnp.any((state.step < step_counts) & is_finite)

    return lax.while_loop(
        is_pending,
        lambda state: train_segment(spec, bucket, state, values, step_counts, data),
        state,
    )


def evaluate_trials(
    spec: TrainingSpec, bucket: Bucket, state: TrialState, values: Values, data: TrainingData
) -> Score:
    """Score each trial on the validation rows. A diverged trial's scores are NaN."""

    def evaluate_trial(state: TrialState, values: Values) -> Score:
        tallies = _map_validation_chunks(spec, bucket, state, values, data, tally)
        total = Tally(*(column.sum(0) for column in tallies))
        if "feature_mask" in values:
            return spec.fitness.score(total, values["feature_mask"].mean())
        structure = {name: bucket.shape[name] for name in spec.family.structural}
        layout = spec.get_unpadded_layout(data.feature_count)
        parameter_count = spec.family.parameters({**values, **structure}, layout)
        return spec.fitness.score(total, parameter_count / data.max_parameter_count)

    with _set_precision(spec):
        return _map_trials(spec, evaluate_trial, state, values)


def predict_probabilities(
    spec: TrainingSpec, bucket: Bucket, state: TrialState, values: Values, data: TrainingData
) -> Array:
    """Return `[trials, padded validation rows, classes]`."""

    def predict_trial(state: TrialState, values: Values) -> Array:
        chunks = _map_validation_chunks(spec, bucket, state, values, data, lambda logs, *_: logs)
        return jnp.exp(lax.collapse(chunks, 0, 2))

    with _set_precision(spec):
        return _map_trials(spec, predict_trial, state, values)


def copy_trials(destination: TrialState, source: TrialState, indices: Array) -> TrialState:
    """Return `source[indices]`, with `destination`'s own trial wherever an index is negative."""

    def copy_leaf(destination: Array, source: Array) -> Array:
        is_copied = (indices >= 0).reshape(-1, *[1] * (source.ndim - 1))
        return jnp.where(is_copied, source.take(indices, axis=0, mode="clip"), destination)

    return jax.tree.map(copy_leaf, destination, source)


def get_ragged_sizes(spec: TrainingSpec, bucket: Bucket, sizes: Values) -> dict[str, tuple]:
    """Return the (outer, inner, outputs) of each ragged kernel of `bucket`, by its Flax path."""
    layers = spec.family.ragged_layers(sizes) if bucket.is_ragged else {}
    return {f"{name}{PATH_SEPARATOR}kernel": size for name, size in layers.items()}


def pack_kernel(
    spec: TrainingSpec, bucket: Bucket, path: str, array: Column, values: Values
) -> Column:
    """Convert one trial's `array` at `path` to the layout in which it is trained."""
    if (sizes := get_ragged_sizes(spec, bucket, spec.get_sizes(values)).get(path)) is None:
        return array
    kernel = array.reshape(get_ragged_sizes(spec, bucket, bucket.shape)[path])
    return ragged.pack_weights(kernel, get_namespace(array).array(sizes))


def _train_step(
    spec: TrainingSpec,
    bucket: Bucket,
    parameters: dict[str, Parameter],
    context: Context,
    data: TrainingData,
    step: Array,
    is_active: Array,
) -> dict[str, Parameter]:
    values, batch_size = context.values, context.values["batch_size"]
    scalars = solver.get_coefficients(values, step, is_active, spec.l2)
    if spec.is_gpu:  # one kernel for all of them, in place of one each
        vector, unravel = ravel_pytree(scalars)
        scalars = unravel(lax.optimization_barrier(vector))
    row_count = data.count_batch_rows(step, batch_size)
    ragged_paths = get_ragged_sizes(spec, bucket, values)
    differentiated = {
        path: parameter if path in ragged_paths else Parameter(parameter.weights)
        for path, parameter in parameters.items()
    }

    @functools.partial(jax.grad, has_aux=True)
    def compute_gradients(
        parameters: dict[str, Parameter], first_row: ArrayLike
    ) -> tuple[Array, Any]:
        padded_size = bucket.slice_rows or bucket.shape["batch_size"]
        indices, is_unpadded = data.get_batch(step, batch_size, padded_size, first_row)
        inputs, labels, weights = data.train.take(indices)
        if "balance" in values:
            weights *= _get_class_weights(values["balance"], data).take(labels, mode="clip")
        training = context._replace(step=step, is_real_row=is_unpadded, first_row=first_row)
        outputs = _apply_network(spec, bucket, parameters, inputs, training, scalars)
        targets = jax.nn.one_hot(labels, spec.layout.classes)
        losses = weights * optax.softmax_cross_entropy(outputs.logits, targets)
        return jnp.sum(losses / row_count, where=is_unpadded), outputs.statistics

    def add_slice(index: Array, total: tuple) -> tuple:
        return optax.tree.add(total, compute_gradients(differentiated, index * bucket.slice_rows))

    if bucket.slice_rows:
        zeros: tuple = (optax.tree.zeros_like(differentiated), {})
        slice_count = -(-row_count // bucket.slice_rows)
        gradients, statistics = lax.fori_loop(0, slice_count, add_slice, zeros)
    else:
        gradients, statistics = compute_gradients(differentiated, 0)

    unregularized = dataclasses.replace(scalars, l2=0.0, weight_decay=0.0)

    def update(path: str, parameter: Parameter) -> Parameter:
        if path in ragged_paths:
            return gradients[path]  # the backward pass has applied the update
        own = scalars if path.endswith("kernel") else unregularized
        gradient = gradients[path].weights
        if spec.l2 and spec.is_gpu:  # or XLA stores the L2 term, for cuBLAS to add in place
            gradient = lax.optimization_barrier(gradient)
        return solver.update_parameter(parameter, gradient, own)

    parameters = {path: update(path, parameter) for path, parameter in parameters.items()}
    for path, statistic in flatten_dict(statistics, sep=PATH_SEPARATOR).items():
        weights = jnp.where(is_active, statistic, parameters[path].weights)
        parameters[path] = parameters[path]._replace(weights=weights)
    return parameters


def _apply_network(
    spec: TrainingSpec,
    bucket: Bucket,
    parameters: dict[str, Parameter],
    inputs: Array,
    context: Context,
    scalars: Coefficients | None = None,
) -> Outputs:
    padded_sizes = get_ragged_sizes(spec, bucket, bucket.shape)

    def multiply(path: str, unpadded_sizes: tuple, inputs: Array) -> Array:
        (outer, inner, outputs), sizes = padded_sizes[path], jnp.array(unpadded_sizes)
        packed = ragged.pack_inputs(inputs.reshape(-1, outer, inner), sizes)
        product = ragged.multiply_and_update(packed, parameters[path], sizes, scalars)
        return product[:, :outputs]

    products = {
        path.split(PATH_SEPARATOR)[0]: functools.partial(multiply, path, sizes)
        for path, sizes in get_ragged_sizes(spec, bucket, context.values).items()
    }
    weights = {path: parameter.weights for path, parameter in parameters.items()}
    params = unflatten_dict(weights, sep=PATH_SEPARATOR)
    context = context._replace(products=products)
    return spec.family.apply(bucket.shape, spec.layout, params, inputs, context)


def _map_validation_chunks(
    spec: TrainingSpec,
    bucket: Bucket,
    state: TrialState,
    values: Values,
    data: TrainingData,
    summarize: Callable[[Array, Array, Array], Any],
) -> Any:
    """Stack `summarize(log_probabilities, labels, weights)` over the validation chunks."""
    context = _build_context(spec, values, data)

    def summarize_chunk(chunk_index: Array) -> Any:
        inputs, labels, weights = data.validation.take(chunk_index)
        logits = _apply_network(spec, bucket, state.parameters, inputs, context).logits
        return summarize(jax.nn.log_softmax(logits), labels, weights)

    return lax.map(summarize_chunk, jnp.arange(len(data.validation.labels)))


def _build_context(spec: TrainingSpec, values: Values, data: TrainingData) -> Context:
    layout = spec.get_unpadded_layout(data.feature_count)
    context = spec.family.context(values, layout, noise.fold(data.seed, values["trial_seed"]))
    return context._replace(
        policy=spec.policy, input_shape=layout[:2] if spec.padded_axis else None
    )


def _get_class_weights(balance: Array, data: TrainingData) -> Array:
    """Weight rows equally at `balance` 0, and classes equally at 1. The mean over rows is 1."""
    weights = jnp.where(data.class_shares > 0, data.class_shares**-balance, 0)
    return weights / jnp.sum(weights * data.class_shares)


def _set_precision(spec: TrainingSpec) -> Any:
    return jax.default_matmul_precision("highest" if spec.precision == "float32" else "default")


def _map_trials(spec: TrainingSpec, function: Callable[..., Any], *stacks: Any) -> Any:
    """Map `function` over trials. `cores` mode has one, and needs run-time loop counts."""
    if spec.mode == "fused":
        return jax.vmap(function)(*stacks)
    result = function(*jax.tree.map(lambda leaf: leaf[0], stacks))
    return jax.tree.map(lambda leaf: leaf[None], result)
