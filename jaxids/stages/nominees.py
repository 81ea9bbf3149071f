"""Name a search's winners, and the challengers that `final` will race against them."""

from collections.abc import Sequence

import numpy as np

from jaxids.errors import InputError
from jaxids.models import candidates
from jaxids.models.family import Configuration, Family, Layout
from jaxids.runs.trials import OUTCOME_COLUMNS, Trial
from jaxids.space import Space
from jaxids.stages.networks import family_and_space
from jaxids.stages.run import Run

# Root-mean-square distance in the box. Two random points are about 0.8 apart.
_APART = 0.5


def configuration_of(trial: Trial) -> Configuration:
    return {name: value for name, value in trial.items() if name not in OUTCOME_COLUMNS}


def nominate(run: Run, layout: Layout, ranking: list[Trial], untuned: Trial) -> None:
    draft, places = run.draft, run.recipe.networks
    family, space = family_and_space(run.recipe)
    if untuned["fitness"] is not None and (
        not ranking or untuned["fitness"] < ranking[0]["fitness"]
    ):
        run.reporter.say("tune: no candidate beat the untuned configuration, so that is kept")
        ranking = [untuned, *ranking]
    if not ranking:
        raise InputError(
            "Every candidate diverged, so there is no detector. The likely cause is too high a "
            "learning rate: lower tune.space.learning_rate."
        )
    finished = [trial for trial in ranking if trial["status"] == "ok"] or ranking
    best = candidates.distinct(_cheaper_first(family, layout, finished))
    draft.configurations = best[:places]
    contenders = [configuration_of(untuned), *best[places:]]
    draft.challengers = _unlike(
        family, space, contenders, best[:places], run.recipe.final.challengers
    )
    draft.lineage.append([draft.configurations, draft.challengers])


def _cheaper_first(family: Family, layout: Layout, trials: Sequence[Trial]) -> list[Configuration]:
    """By fitness, and among equals by the arithmetic of a prediction."""
    configurations = [configuration_of(trial) for trial in trials]
    sizes = family.sizes(candidates.stack(family, configurations), layout)
    products = np.broadcast_to(family.work(sizes, layout).products, len(trials))
    return [configurations[i] for i in np.lexsort((products, [one["fitness"] for one in trials]))]


def _unlike(
    family: Family,
    space: Space,
    contenders: Sequence[Configuration],
    winners: Sequence[Configuration],
    count: int,
) -> list[Configuration]:
    """The first contender, then those that lie apart from the winners and from one another.

    A swarm ends as near-copies of its best point, and short trials may have misjudged that point.
    """
    chosen = [one for one in contenders[:1] if one not in winners]
    taken = [candidates.position(family, space, one) for one in (*winners, *chosen)]
    for contender in contenders[1:]:
        if len(chosen) >= count:
            break
        position = candidates.position(family, space, contender)
        if np.sqrt(np.mean((position - taken) ** 2, axis=1)).min() > _APART:
            chosen.append(contender)
            taken.append(position)
    return chosen[:count]
