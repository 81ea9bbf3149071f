"""The hybrid of adaptive particles and whales."""

from dataclasses import dataclass
from typing import ClassVar

from jaxids.optimizers.apso import AdaptiveParticleSwarm
from jaxids.optimizers.base import Proposal, State, select
from jaxids.optimizers.draws import Draws, Shapes
from jaxids.optimizers.pso import Particles
from jaxids.optimizers.woa import WhaleMoves


@dataclass(frozen=True)
class AdaptiveParticleWhale(WhaleMoves, AdaptiveParticleSwarm):
    """A round of particles, then a round of whales. Both update each slot's own best point.

    Round A: y = the move of `AdaptiveParticleSwarm`, always accepted.
    Round B: y = the move of `Whale`, accepted if better. Velocities stay as they are.

    Reference: a rival of `GreyWolfRedFox` in that algorithm's paper.

    Departures: the way the two are joined is ours, and may not be the rival's.
    """

    rounds: ClassVar[int] = 2

    def draw_shapes(self, slots: int, dimensions: int) -> Shapes:
        return super().draw_shapes(slots, dimensions) | self.whale_shapes(slots)

    def propose(self, state: State[Particles], draws: Draws) -> Proposal[Particles]:
        candidates = self.whale(state, self.progress(state), draws)
        whales = Proposal(candidates, forced=False, memory=state.memory)
        return select(self.in_first_round(state), super().propose(state, draws), whales)
