"""Random search."""

from dataclasses import dataclass
from typing import ClassVar

from jaxids.optimizers.base import Optimizer, Proposal, State, anywhere
from jaxids.optimizers.draws import Draws, Shapes


@dataclass(frozen=True)
class RandomSearch(Optimizer[None]):
    """Draws every candidate uniformly from the box: the control for every comparison.

        y = W·U - 1

    Reference: Bergstra and Bengio, "Random Search for Hyper-Parameter Optimization", 2012.
    """

    smallest_population: ClassVar[int] = 1

    def draw_shapes(self, slots: int, dimensions: int) -> Shapes:
        return {"place": (slots, dimensions)}

    def propose(self, state: State[None], draws: Draws) -> Proposal[None]:
        return Proposal(anywhere(draws["place"]), forced=True, memory=None)
