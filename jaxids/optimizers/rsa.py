"""The reptile search algorithm."""

from dataclasses import dataclass

import jax.numpy as jnp

from jaxids.optimizers.base import EPSILON, WIDTH, Optimizer, Proposal, State
from jaxids.optimizers.constants import constant
from jaxids.optimizers.draws import Draws, Shapes, as_index


@dataclass(frozen=True)
class ReptileSearch(Optimizer[None]):
    """Four moves around the best point, one for each quarter of the search.

    The partner k is drawn for each coordinate, and e from -1, 0 and 1 once a round.

        R = (g - x_k) / g
        P = alpha + (x - the mean of x's coordinates) / (g·W)
        first quarter:    y = g - beta·g·P - R·U
        second quarter:   y = g·x_k·reach·(1 - s)·e·U
        third quarter:    y = g·P·U
        last quarter:     y = g - ε·g·P - R·U

    Candidates are accepted if better. Every move favours the origin, which e = 0 proposes
    outright; away from it the algorithm does about as well as random search.

    Reference: Abualigah, Abd Elaziz, Sumari, Geem and Gandomi, "Reptile Search Algorithm", 2022.

    Departures: R keeps the paper's brackets, which the authors' code drops, and the first slot
    moves like the others. g and the partners are read from the previous round.
    """

    reach: float = constant(2.0)
    alpha: float = constant(0.1)
    beta: float = constant(0.005)

    def draw_shapes(self, slots: int, dimensions: int) -> Shapes:
        return {"sense": (), "partner": (slots, dimensions), "amount": (slots, dimensions)}

    def propose(self, state: State[None], draws: Draws) -> Proposal[None]:
        positions, best, amount = state.positions, state.best_position, draws["amount"]
        progress = self.progress(state)
        partners = jnp.take_along_axis(positions, as_index(draws["partner"], len(positions)), 0)
        reduction = (best - partners) / (best + EPSILON) * amount
        deviation = positions - positions.mean(axis=1, keepdims=True)
        hunt = best * (self.alpha + deviation / (best * WIDTH + EPSILON))
        sense = self.reach * (1 - progress) * (as_index(draws["sense"], 3) - 1)
        candidates = jnp.select(
            [progress < 0.25, progress < 0.5, progress < 0.75],
            [best - self.beta * hunt - reduction, best * partners * sense * amount, hunt * amount],
            best - EPSILON * hunt - reduction,
        )
        return Proposal(candidates, forced=False, memory=None)
