"""Pick an ensemble from members' validation probabilities, one member at a time."""

import numpy as np

from jaxids.analysis.metrics import SMALLEST_PROBABILITY


def pick_greedily(likelihoods: np.ndarray, costs: np.ndarray, most_cost: float) -> list[int]:
    """Members for an equal vote, in the order picked. The first is the best alone, at any cost.

    Nothing is fitted that a few rows of a rare class could decide: votes are equal, the measure is
    log-loss, and the next best member joins unless it harms by more than a standard error.

    Args:
        likelihoods: `[members, rows]`, the probability that each gave to each row's true class.
        costs: `[members]`.
    """

    def losses(members: list[int]) -> np.ndarray:
        return -np.log(likelihoods[members].mean(axis=0).clip(SMALLEST_PROBABILITY))

    picked = [min(range(len(costs)), key=lambda one: losses([one]).mean())]
    while others := [
        one
        for one in range(len(costs))
        if one not in picked and costs[[*picked, one]].sum() <= most_cost
    ]:
        best = min(others, key=lambda one: losses([*picked, one]).mean())
        harm = losses([*picked, best]) - losses(picked)
        if harm.mean() > harm.std() / np.sqrt(len(harm)):
            break
        picked.append(best)
    return picked
