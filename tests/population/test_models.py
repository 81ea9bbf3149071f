"""Users' own modules, mixtures of families, and the thresholds of `step-mlp`."""

import flax.linen as nn
import numpy as np
import pytest

import jaxids
from jaxids import references
from jaxids.models import candidates, family_named
from jaxids.models.layers import Dropout, MaskedDense, Network
from jaxids.models.thresholds import find_thresholds
from jaxids.population import Schedule
from jaxids.space import Choice, Integer, Real
from tests.population.support import build_trainer, draw, score_population


class Plain(nn.Module):
    classes: int
    depth: int
    activation: str

    @nn.compact
    def __call__(self, x):
        x = x.reshape(len(x), -1)
        for _ in range(self.depth):
            x = nn.Dropout(0.0)(getattr(nn, self.activation)(nn.Dense(8)(x)))
        return nn.Dense(self.classes)(x)


class Masked(Network):
    @nn.compact
    def __call__(self, x, context):
        width = context.values["width"]
        x = nn.relu(MaskedDense(self.shape["width"])(x, x.shape[1:], width, context))
        x = Dropout()(x, context.values["dropout"], context)
        return self.classify(x, (width,), context), x


PLAIN = jaxids.model(
    Plain, {"depth": Integer(1, 2), "activation": Choice(("tanh",)), "dropout": Real(0, 0.9)}
)
MASKED = jaxids.model(Masked, {"width": Integer(2, 9), "dropout": Real(0, 0.5)}, widths=["width"])


def test_a_plain_module_fuses_its_rates_and_has_a_bucket_for_each_structure():
    name = references.name_of(PLAIN, Plain)
    values = draw(name, PLAIN.space, 8)
    values["depth"][:], values["learning_rate"][:] = [1, 2] * 4, 0.01
    values["dropout"][:3] = 0, 0, 0.9
    values["learning_rate"][4], values["dropout"][4] = 1e-4, 0
    trainer = build_trainer(name, PLAIN.space, "fused", Schedule(epochs=20), trial_count=8)
    loss = score_population(trainer, values).loss
    assert sorted(one.shape["depth"] for one in trainer.plan.buckets) == [1, 2]
    assert all(one.trial_batch_size > 1 for one in trainer.plan.buckets)
    assert loss[0] < loss[2] - 0.05
    assert loss[0] < loss[4] - 0.05


def test_masked_widths_share_one_bucket_and_padding_changes_nothing():
    name = references.name_of(MASKED, Masked)
    values = draw(name, MASKED.space, 6)
    trainer = build_trainer(name, MASKED.space, "fused", Schedule(epochs=3))
    together, narrowest = score_population(trainer, values).loss, values["width"].argmin()
    assert len(trainer.plan.buckets) == 1 < len(set(values["width"]))
    exact = MASKED.space.override({"width": int(values["width"][narrowest])})
    alone = score_population(
        build_trainer(name, exact, "cores", Schedule(epochs=3)),
        candidates.take(values, [narrowest]),
    )
    np.testing.assert_allclose(together[narrowest], alone.loss, atol=1e-4)


class Hyphenated(nn.Module):
    classes: int
    width: int

    @nn.compact
    def __call__(self, x):
        x = nn.Dense(self.width, name="hidden-1")(x.reshape(len(x), -1))
        return nn.Dense(self.classes)(nn.tanh(x))


HYPHENATED = jaxids.model(Hyphenated, {"width": Integer(2, 5000)})


def test_structures_outside_the_planned_sample_get_a_bucket_and_export_their_weights():
    name = references.name_of(HYPHENATED, Hyphenated)
    trainer = build_trainer(name, HYPHENATED.space, "fused")
    values = draw(name, HYPHENATED.space, 1)
    values["width"][:] = min(
        set(range(2, 50)) - {one.shape["width"] for one in trainer.plan.buckets}
    )
    assert trainer.start_compiling() == []
    assert trainer.plan.compile_seconds < 60  # not the sum over hundreds of sampled widths
    trials = trainer.train_trials(trainer.init_trials(values, 2), 2)
    restored = trainer.import_state(trainer.init_trials(values, 2), trainer.export_state(trials))
    expected = trainer.extract_params(trials, 0)
    assert expected["module"]["hidden-1"]["kernel"].shape == (21, values["width"][0])
    np.testing.assert_equal(trainer.extract_params(restored, 0), expected)


class Normed(nn.Module):
    classes: int

    @nn.compact
    def __call__(self, x):
        return nn.Dense(self.classes)(nn.BatchNorm(use_running_average=False)(x[:, 0]))


class Unflattened(nn.Module):
    classes: int

    @nn.compact
    def __call__(self, x):
        return nn.Dense(self.classes)(x)


@pytest.mark.filterwarnings("ignore:No module has this model")
@pytest.mark.parametrize(
    ("module", "space", "widths", "words"),
    [
        (Plain, {"depth": Integer(1, 2), "size": Integer(1, 2)}, [], "field for each of .*size"),
        (Plain, {"depth": Integer(1, 2)}, ["depth"], "cannot pad"),
        (Masked, {"width": Integer(1, 2)}, ["widht"], "Did you mean 'width'"),
        (Normed, {}, [], "batch_stats"),
        (Unflattened, {}, [], "must give logits"),
    ],
)
def test_a_module_that_cannot_be_searched_is_refused_with_the_reason(module, space, widths, words):
    with pytest.raises(jaxids.InputError, match=words):
        family = jaxids.model(module, space, widths=widths)
        build_trainer(references.name_of(family, module), family.space, "cores")


def test_a_mixture_names_only_the_values_of_each_candidates_own_model():
    family = family_named(("mlp", "tcn"))
    named = candidates.unstack(family, family.space, draw(("mlp", "tcn"), family.space, 12))
    by_model = {one["model"]: set(one) - {"model"} for one in named}
    assert by_model == {name: set(family_named(name).space.dimensions) for name in ("mlp", "tcn")}
    assert candidates.unstack(family, family.space, candidates.stack(family, named)) == named


def test_the_first_thresholds_enclose_the_exact_value_that_marks_a_class():
    examples = np.random.default_rng(0).integers(50, size=(2000, 3)).astype(np.float32)
    table = find_thresholds(examples, (examples[:, 1] == 17).astype(int), seed=0)
    assert sorted(table[:3, :2].T.tolist()) == [[1, 16, 1], [1, 17, 1]]
