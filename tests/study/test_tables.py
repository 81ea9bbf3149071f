import csv
import io

import numpy as np
import pytest

from jaxids.study.folder import Index, Outcome, Place, StudyFolder
from jaxids.study.formats import as_csv, as_latex, as_markdown
from jaxids.study.report import write_study_report
from jaxids.study.tables import findings_of

METRICS = ("accuracy", "false_positive_rate")
AWKWARD = "=<b>a|b</b> $x_1$ 50% \\input{f} [1]\n\x1b"


def study_of(means, seeds, datasets=("d",)):
    """Both metrics are the variant's mean and a little noise. A mean of None fails."""
    random, places, outcomes = np.random.default_rng(0), [], {}
    for dataset in datasets:
        for variant, mean in means.items():
            for seed in range(seeds):
                key, protocol = str(len(places)), "paper" if "paper" in dataset else "honest"
                places.append(
                    Place(dataset=dataset, protocol=protocol, variant=variant, seed=seed, cell=key)
                )
                outcomes[key] = Outcome(error=AWKWARD)
                if mean is not None:
                    outcomes[key] = Outcome(
                        test=dict.fromkeys(METRICS, random.normal(mean, 0.01)),
                        test_to_training=0.25,
                        curves={"tune": [(4, 0.5), (8, random.uniform(0, 0.5))]},
                    )
    index = Index(title=AWKWARD, metrics=METRICS, reference=next(iter(means)), places=places)
    return index, outcomes


def test_verdicts_and_ranks_follow_each_metrics_direction():
    tables, cautions = findings_of(
        *study_of({"ours": 0.8, "low": 0.7, "same": 0.8, "high": 0.9}, 10)
    )
    tests = tables["tests"].frame
    verdicts = tests.groupby("metric")["verdict"].agg(list)
    assert verdicts["accuracy"] == ["better", "no clear difference", "worse"]
    assert verdicts["false_positive_rate"] == ["worse", "no clear difference", "better"]
    assert tests["wilcoxon_p"][0] == pytest.approx(3 * 2 / 2**10)
    assert tests["corrected_t"][0] == pytest.approx(tests["t"][0] / np.sqrt(1 + 10 * 0.25))

    ranks = tables["ranks"].frame.query("variant == 'high'")
    assert ranks["mean_rank"].tolist() == [4, 1]
    spread = tables["spread"].frame
    assert ((spread["best"] > spread["worst"]) == (spread["metric"] == "accuracy")).all()
    assert not cautions


def test_few_seeds_give_no_verdict_however_large_the_gap():
    tables, cautions = findings_of(*study_of({"ours": 0.9, "rival": 0.1}, 5))
    assert set(tables["tests"].frame["verdict"]) == {"too few seeds"}
    assert "fewer than 6, and the study has 5" in cautions[0]


def test_missing_cells_break_their_pairs_only():
    index, outcomes = study_of({"ours": 0.9, "rival": 0.8, "broken": None}, 3)
    outcomes["0"] = None
    tables, cautions = findings_of(index, outcomes)
    assert tables["scores"].frame["seeds"].tolist() == ["2, 1 pending", "3", "0, 3 failed"]
    tests = tables["tests"].frame.query("metric == 'accuracy'")
    assert tests["pairs"].tolist() == [2, 0]
    gaps = [outcomes[a].test["accuracy"] - outcomes[b].test["accuracy"] for a, b in ("14", "25")]
    assert tests["difference"].iloc[0] == pytest.approx(np.mean(gaps))
    assert "3 failed cells" in cautions[0]
    assert "1 pending cell" in cautions[1]


def test_datasets_are_ranked_within_a_protocol():
    study = study_of({"a": 0.9, "b": 0.8, "c": 0.7}, 2, ("one", "two", "one, paper"))
    tables, cautions = findings_of(*study)
    over_datasets = tables["ranks"].frame.query("over.str.contains('datasets')")
    assert set(over_datasets["over"]) == {"the datasets, honest protocol"}
    assert set(over_datasets["blocks"]) == {2}
    assert "leaks may inflate the scores: 'one, paper'." in cautions[-1]


def test_names_stay_text_in_every_format():
    table = findings_of(*study_of({AWKWARD: 0.9}, 1)).tables["scores"]
    assert list(csv.reader(io.StringIO(as_csv(table))))[1][1] == f"'{AWKWARD}"
    assert r"| =\<b\>a\|b\</b\> \$x_1\$ 50% \\input{f} \[1\]\\n\\x1b |" in as_markdown(table, [])
    assert (
        r"=\textless{}b\textgreater{}a\textbar{}b\textless{}/b\textgreater{} \$x\_1\$ 50\% "
        r"\textbackslash{}input\{f\} {[}1{]}\textbackslash{}n\textbackslash{}x1b & 1 & "
    ) in as_latex(table, [])


@pytest.mark.parametrize(("ended", "images"), [(0, 0), (4, 2)])
def test_the_page_is_written_at_any_point_of_a_study(tmp_path, ended, images):
    index, outcomes = study_of({AWKWARD: 0.9, "broken": None}, 2, (AWKWARD,))
    folder = StudyFolder(tmp_path)
    folder.write_index(index)
    for key in list(outcomes)[:ended]:
        folder.write_outcome(key, outcomes[key])
    page = write_study_report(tmp_path).read_text(encoding="utf-8")
    assert "<b>" not in page
    assert "&lt;b&gt;" in page
    assert page.count("<img") == images
    assert ("pending" in page) == (not ended)
