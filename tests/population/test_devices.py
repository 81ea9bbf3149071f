"""Memory limits, precision defaults and the plan's use of the device."""

import math

import pytest

from jaxids.errors import InputError
from jaxids.models import FAMILIES
from jaxids.models.family import Layout
from jaxids.population import Schedule, TrainerOptions, plan_search
from jaxids.population.devices import H100_RATES, L4_RATES, read_cgroup_memory_limit
from tests.population.support import build_data, build_device, build_trainer, part

LAYOUT = Layout(23, 5, 3)


def plan_cnn_search(device, generation_count=31, **options):
    options = TrainerOptions(device, LAYOUT, Schedule(3), 50, generation_count, **options)
    return plan_search(FAMILIES["cnn"], FAMILIES["cnn"].space, options, 16_384, 1024)


def build_gpu(rates, host_core_count=16, compute_capability=8.9):
    device = build_device("fused", 10**10)
    return device._replace(
        rates=rates, host_core_count=host_core_count, compute_capability=compute_capability
    )


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/\n", {"memory.max": "1000\n"}, 1000),
        ("0::/\n", {"memory.max": "max\n"}, math.inf),
        ("0::/job/step\n", {"job/memory.max": "500\n", "job/step/memory.max": "max\n"}, 500),
        ("5:cpu:/a\n4:memory:/docker/id\n", {"memory/memory.limit_in_bytes": "700\n"}, 700),
        (None, {}, math.inf),
    ],
)
def test_cgroup_memory_limit(membership, files, expected, tmp_path):
    contents = {f"sys/fs/cgroup/{name}": text for name, text in files.items()}
    for name, text in (contents | ({"proc/self/cgroup": membership} if membership else {})).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    assert read_cgroup_memory_limit(tmp_path) == expected


@pytest.mark.parametrize(
    ("compute_capability", "setting", "expected"),
    [
        (0.0, None, "float32"),
        (0.0, "bfloat16", "bfloat16"),
        (8.6, None, "tf32"),
        (9.0, "float32", "float32"),
        (7.5, None, "float32"),
        (7.5, "bfloat16", "float32"),
    ],
)
def test_precision_follows_the_device(compute_capability, setting, expected):
    assert build_gpu(L4_RATES, 2, compute_capability).resolve_precision(setting) == expected


def test_bucket_count_follows_the_card_the_host_and_the_size_of_the_search():
    def count_buckets(*arguments, **options):
        return len(plan_cnn_search(*arguments, **options).buckets)

    count = count_buckets(build_gpu(L4_RATES), 4)
    assert count_buckets(build_gpu(H100_RATES), 4) < count
    assert count_buckets(build_gpu(L4_RATES, host_core_count=2), 4) < count
    assert count < count_buckets(build_gpu(L4_RATES), 1000) <= 32
    assert count_buckets(build_gpu(L4_RATES), 1000, max_seconds=30) < count


def test_memory_below_one_network_is_refused():
    with pytest.raises(InputError, match="The largest network needs about"):
        plan_cnn_search(build_device("cores", memory=10**6))


@pytest.mark.parametrize(("model", "limit"), [("cnn", 6e9), ("lstm", 24e9)])
def test_4096_trials_fit_the_limit_by_xla_memory_analysis(model, limit):
    layout = Layout(10, 122, 3)
    trainer = build_trainer(
        model,
        FAMILIES[model].space,
        "fused",
        folds=[build_data(part(8192, 1, layout), part(512, 2, layout))],
        device=build_device("fused", int(limit), **H100_RATES._asdict()),
        layout=layout,
        trial_count=4096,
        max_bucket_count=1,
    )
    sizes = trainer.list_signatures()[0].compile().memory_analysis()
    assert limit / 16 < sizes.argument_size_in_bytes + sizes.temp_size_in_bytes <= limit / 2
