"""The hybrid of grey wolves and red foxes."""

from dataclasses import dataclass

from jaxids.optimizers.base import Proposal, State, anywhere, where_slots
from jaxids.optimizers.constants import fraction
from jaxids.optimizers.draws import Draws, Shapes
from jaxids.optimizers.gwo import GreyWolf
from jaxids.optimizers.population import Scored
from jaxids.optimizers.rfo import RedFoxMoves


@dataclass(frozen=True)
class GreyWolfRedFox(RedFoxMoves, GreyWolf):
    """A population that starts mostly as foxes and ends mostly as wolves.

    The wolves' share grows linearly in s from first_wolf_share to last_wolf_share.

        with that share:           y = the move of `GreyWolf`       always accepted
        else with escape_chance:   y = a uniform point              always accepted
        else with stalk_chance:    y = g + the stalk of `RedFox`    accepted if better
        else:                      y = the approach of `RedFox`     accepted if better

    The leaders learn from every candidate, accepted or not.

    Reference: Elsayed, Yassin and Fahmy, "A Novel Hybrid GWO-RFO Metaheuristic Algorithm for
    Optimizing 1D-CNN Hyperparameters in IoT Intrusion Detection Systems", 2025.

    Departures: the paper has no schedule for the shares, so this one is ours. It lists an escape
    probability without defining it, which we take as the chance of a restart. Its stop on a stall
    has no threshold, and is left out. Not checked against the authors' code.
    """

    first_wolf_share: float = fraction(0.2)
    last_wolf_share: float = fraction(0.8)
    escape_chance: float = fraction(0.2)

    def draw_shapes(self, slots: int, dimensions: int) -> Shapes:
        roles = {"wolf": (slots,), "escape": (slots,), "place": (slots, dimensions)}
        return super().draw_shapes(slots, dimensions) | self.fox_shapes(slots, dimensions) | roles

    def propose(self, state: State[Scored], draws: Draws) -> Proposal[Scored]:
        growth = (self.last_wolf_share - self.first_wolf_share) * self.progress(state)
        is_wolf = draws["wolf"] < self.first_wolf_share + growth
        escapes = draws["escape"] < self.escape_chance

        stalking = state.best_position + self.stalk(draws)
        foxes = where_slots(self.stalks(draws), stalking, self.approach(state, draws))
        foxes = where_slots(escapes, anywhere(draws["place"]), foxes)
        candidates = where_slots(is_wolf, self.hunt(state, draws), foxes)
        return Proposal(candidates, forced=is_wolf | escapes, memory=state.memory)
