import pytest

from jaxids.data.inventory import changes


@pytest.mark.parametrize(
    ("edit", "expected"),
    [
        (lambda rows: rows, None),
        (lambda rows: rows[:-2], "b.csv has 298 rows, and had 300"),
        (lambda rows: rows.drop(columns="entropy"), "b.csv has lost 1 column: entropy"),
        (lambda rows: rows.assign(duration=rows.duration + 1), "b.csv has other values"),
        (lambda rows: rows.replace("scan", "a new class"), "b.csv has other values"),
        (lambda rows: rows.assign(seen=rows.seen + 1), "b.csv has other values"),
    ],
)
def test_only_the_table_that_changed_is_named(edit, expected, timed_flows, prepared, tmp_path):
    def written(folder, second):
        folder.mkdir()
        timed_flows[:300].to_csv(folder / "a.csv", index=False)
        second.to_csv(folder / "b.csv", index=False)
        return prepared(folder)

    before = written(tmp_path / "old", timed_flows[300:])
    after = written(tmp_path / "new", edit(timed_flows[300:]))
    assert (before.fingerprint == after.fingerprint) == (expected is None)
    named = [f"{tmp_path}/new/{expected}"] if expected else []
    assert changes(before.inventory, after.inventory) == named


def test_tables_that_are_missing_new_or_reordered_are_named(flows, prepared, tmp_path):
    a, b, c = paths = [tmp_path / f"{name}.csv" for name in "abc"]
    for start, path in enumerate(paths):
        flows[start::3].to_csv(path, index=False)

    def after(*sources, test=()):
        return changes(prepared(a, b).inventory, prepared(*sources, test=test).inventory)

    assert after(a) == [f"the table {b} is missing"]
    assert after(a, b, test=[c]) == [f"the test table {c} is new"]
    assert after(b, a) == ["the tables are in another order"]


def test_a_table_under_another_name_is_compared_with_the_one_it_replaces(flows, prepared, tmp_path):
    flows.assign(ttl=flows.duration**2).to_csv(path := tmp_path / "wider.csv", index=False)
    named = changes(prepared(flows).inventory, prepared(path).inventory)
    assert named == [f"{path} has gained 1 column: ttl"]
