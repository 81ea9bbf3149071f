"""The modified growth optimizer."""

from dataclasses import dataclass

from jax import Array

from jaxids.optimizers.base import State, where_slots
from jaxids.optimizers.draws import Draws, Shapes
from jaxids.optimizers.go import Growth
from jaxids.optimizers.population import finite_fitness
from jaxids.optimizers.woa import WhaleMoves


@dataclass(frozen=True)
class ModifiedGrowth(WhaleMoves, Growth):
    """`Growth`, in which the worse slots tend to move as whales in place of reflecting.

    Round A and acceptance are those of `Growth`. In round B:

        if f > min f + u·(max f - min f):   y = the move of `Whale`
        else:                               y = the reflection of `Growth`

    Reference: Fatani et al., "Enhancing Intrusion Detection Systems for IoT and Cloud Environments
    Using a Growth Optimizer Algorithm and Conventional Neural Networks", 2023.

    Departures: where the paper's account of the growth optimizer differs from the original, we
    follow the original. Its fitness share divides by a sum of positions; with a sum of fitnesses
    it gives the test above. One draw for each slot is ours. Not checked against the authors' code.
    """

    def draw_shapes(self, slots: int, dimensions: int) -> Shapes:
        level: Shapes = {"level": (slots,)}
        return super().draw_shapes(slots, dimensions) | self.whale_shapes(slots) | level

    def reflect(self, state: State[None], elite: Array, draws: Draws) -> Array:
        fitness = finite_fitness(state.fitness)
        level = fitness.min() + draws["level"] * (fitness.max() - fitness.min())
        whales = self.whale(state, self.progress(state), draws)
        return where_slots(fitness > level, whales, super().reflect(state, elite, draws))
