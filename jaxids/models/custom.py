"""Make a family of a user's own Flax module."""

import dataclasses
import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import flax.linen as nn
import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxids.errors import InputError, unknown_name
from jaxids.models.family import (
    TRAINING_VALUES,
    Configuration,
    Context,
    Family,
    Layout,
    Shape,
    Values,
    Work,
    sizes_named,
)
from jaxids.models.layers import Network, drop
from jaxids.space import Choice, Dimension, Fixed, Integer, Real, Space, Value, extremes

_TRAINING: dict[str, Dimension] = {
    "batch_size": Fixed(128),
    "learning_rate": Real(1e-4, 1e-2, log=True),
}


@dataclasses.dataclass(frozen=True, eq=False)
class CustomFamily(Family):
    module: type[nn.Module] = nn.Module


def model(
    module: type[nn.Module],
    space: Mapping[str, Dimension],
    *,
    widths: Sequence[str] = (),
    untuned: Configuration | None = None,
    window: int = 1,
) -> Family:
    """Describe your own network, for `tune.model`.

    Args:
        module: Either any Flax module with a field `classes`, and a field for each of its values
            in `space`, that maps `[rows, window, features]` to logits; or a `Network`.
        space: The values to search. `dropout` sets the rate of every `nn.Dropout`. Candidates that
            differ only in real numbers, the batch size and `widths` train together.
        widths: For a `Network`, the whole numbers that its masked layers can pad.
        untuned: Values to compare the search with. By default, the middle of the space.
        window: Rows in an example, unless the recipe or the data says otherwise.
    """
    whole = Space({**_TRAINING, **space})
    limits = {name: extremes(dimension) for name, dimension in whole.dimensions.items()}
    own = [name for name in limits if name not in TRAINING_VALUES]
    counts = [name for name in own if isinstance(limits[name][0], int)]
    for name in widths:
        if name not in counts:
            raise unknown_name("whole-number dimension", name, counts)
    if issubclass(module, Network):
        network: Callable[[Shape, int], nn.Module] = module
        structural = tuple(name for name in counts if name not in widths)
    elif widths:
        raise InputError(f"{module.__name__} cannot pad widths: derive it from jaxids' Network.")
    else:
        structural = tuple(name for name in own if not isinstance(limits[name][0], float))
        network = _adapted(module, limits, structural)
    middle = {name: _middle(dimension) for name, dimension in whole.dimensions.items()}
    widest = {name: int(max(limits[name])) for name in widths}
    return CustomFamily(
        network=network,
        space=whole,
        untuned=middle | dict(untuned or {}),
        sizes=sizes_named(*widths, *structural),
        work=_estimator(network, structural, widest, list(limits)),
        window=window,
        recurrent=True,
        least=dict.fromkeys(set(own) - set(widths), -math.inf),
        structural=structural,
        module=module,
    )


def _middle(dimension: Dimension) -> Value:
    match dimension:
        case Real(low, high, log):
            return math.sqrt(low * high) if log else (low + high) / 2
        case Integer(low, high):
            return (low + high) // 2
        case Choice(options):
            return options[len(options) // 2]
    return dimension.value


def _adapted(
    module: type[nn.Module], limits: Mapping[str, Sequence[Value]], structural: Sequence[str]
) -> type[Network]:
    """A `Network` that builds `module` with a candidate's values as its fields."""
    fields = {field.name for field in dataclasses.fields(module)}
    if missing := {"classes", *limits} - set(TRAINING_VALUES) - fields:
        raise InputError(f"{module.__name__} needs a field for each of {sorted(missing)}.")

    class Adapted(Network):
        @nn.compact
        def __call__(self, inputs: Array, context: Context) -> tuple[Array, Array]:
            given = {name: context.values[name] for name in fields & limits.keys()}
            for name in structural:
                is_named = isinstance(limits[name][0], str)
                given[name] = limits[name][self.shape[name]] if is_named else self.shape[name]
            if "train" in fields:
                given["train"] = context.step is not None

            def with_our_dropout(method: Callable, args: tuple, named: dict, call: Any) -> Any:
                if not (isinstance(call.module, nn.Dropout) and call.method_name == "__call__"):
                    return method(*args, **named)
                rate = context.values.get("dropout", call.module.rate)
                return drop(call.module, args[0], rate, context)

            with nn.intercept_methods(with_our_dropout):
                logits = module(classes=self.classes, name="module", **given)(inputs)
            return logits, logits

    return Adapted


def _estimator(
    network: Callable[[Shape, int], nn.Module],
    structural: Sequence[str],
    widest: Mapping[str, int],
    names: Sequence[str],
) -> Callable[[Values, Layout], Work]:
    """Trace each structure once, at its widest, and scale that by the widths."""

    @functools.cache
    def traced(layout: Layout, *structure: float) -> tuple[int, int]:
        shape = Shape({**widest, **dict(zip(structural, map(int, structure), strict=True))})
        context = Context(dict.fromkeys(names, jnp.int32(0)) | dict(shape), jnp.uint32(0))
        example = np.zeros((1, layout.length, layout.channels), np.float32)
        initialize = functools.partial(
            network(shape, layout.classes).init_with_output,
            mutable=True,
            capture_intermediates=True,
        )
        (logits, _), variables = jax.eval_shape(initialize, jax.random.key(0), example, context)
        if logits.shape != (1, layout.classes):
            raise InputError(
                f"The model must give logits [rows, {layout.classes}], but from one example of "
                f"{list(example.shape)} it gave {list(logits.shape)}."
            )
        if others := variables.keys() - {"params", "intermediates", "statistics"}:
            raise InputError(
                f"The model keeps {sorted(others)}, and only params are trained. For batch "
                "statistics, use nn.LayerNorm or jaxids' MaskedBatchNorm."
            )
        parameters, activations = (
            sum(leaf.size for leaf in jax.tree.leaves(variables[kind]))
            for kind in ("params", "intermediates")
        )
        return parameters, 3 * activations

    def work(size: Values, layout: Layout) -> Work:
        measure = np.vectorize(functools.partial(traced, layout), otypes=[float, float])
        structure = [size[name] for name in structural]
        parameters, activations = measure(*structure) if structure else traced(layout)
        scale = (
            sum(size[name] / most for name, most in widest.items()) / len(widest) if widest else 1
        )
        parameters, activations = parameters * scale, activations * scale
        return Work(parameters, parameters * layout.length, activations, launches=60)

    return work
