"""A trained network, cut down to its real shape."""

import functools
from dataclasses import dataclass
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from jaxids.data.parts import Part
from jaxids.detector.member import ROWS_AT_ONCE, Member, in_chunks
from jaxids.models import candidates, family_named
from jaxids.models.family import Family, Layout, Params, Values
from jaxids.space import Value

# On a CPU a chunk has the fewest rows that keep the arithmetic efficient, so that it stays in the
# cache and a single row costs little. These are what that takes.
_CHUNK_SIZES = (64, 128, 256, ROWS_AT_ONCE)
_PRODUCTS_A_CALL = 2**24
_USES_OF_A_WEIGHT = 256


@dataclass(frozen=True)
class TrainedNetwork(Member):
    kind = "network"

    model: str
    configuration: dict[str, Value]
    layout: list[int]
    params: Params

    def probabilities(self, part: Part) -> np.ndarray:
        return self._run(part, learned=False)

    def learned_features(self, part: Part) -> np.ndarray:
        """What the layers before the output make of each example: `[examples, features]`."""
        return self._run(part, learned=True)

    def _run(self, part: Part, learned: bool) -> np.ndarray:
        configuration = tuple(self.configuration.items())
        static = (family_named(self.model), configuration, Layout(*self.layout), learned)
        return in_chunks(
            lambda windows: _answer(*static, self._placed, part.rows[windows]),
            part.windows,
            self._chunk_size,
        )

    def _numbers(self) -> dict[str, Any]:
        return self.params

    @functools.cached_property
    def _chunk_size(self) -> int:
        if jax.default_backend() != "cpu":
            return ROWS_AT_ONCE
        family, layout = family_named(self.model), Layout(*self.layout)
        work = family.work(family.sizes(_values(family, self.configuration), layout), layout)
        enough = max(_PRODUCTS_A_CALL, _USES_OF_A_WEIGHT * float(work.parameters))
        return next((n for n in _CHUNK_SIZES if n * float(work.products) >= enough), ROWS_AT_ONCE)


def _values(family: Family, configuration: dict[str, Value]) -> Values:
    return candidates.take(candidates.stack(family, [configuration]), 0)


@functools.partial(jax.jit, static_argnums=(0, 1, 2, 3))
def _answer(
    family: Family,
    configuration: tuple[tuple[str, Value], ...],
    layout: Layout,
    learned: bool,
    params: Params,
    inputs: Array,
) -> Array:
    """The configuration is a constant here, so the compiler removes the layers' masks."""
    values = _values(family, dict(configuration))
    context = family.context(jax.tree.map(jnp.asarray, values), layout)
    outputs = family.apply(family.exact_shape(values, layout), layout, params, inputs, context)
    return outputs.features.reshape(len(inputs), -1) if learned else jax.nn.softmax(outputs.logits)
