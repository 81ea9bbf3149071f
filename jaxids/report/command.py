"""The command that repeats a run."""

import shlex

from jaxids.report.record import Record


def repeat_command(record: Record) -> str:
    """A shell command, or a Python call if the rows were never in a file."""
    data, test = record.manifest.data, record.manifest.test
    # The recipe holds every option already applied, `--paper-protocol` too.
    recipe = str(record.folder.recipe)
    if data is None or test is None:
        tested = "" if test == [] else f", test={test or 'test'}"
        return f"jaxids.search({data or 'data'}{tested}, recipe={recipe!r})"
    tests = [word for name in test for word in ("--test", name)]
    return shlex.join(["jaxids", "search", *data, *tests, "--recipe", recipe])
