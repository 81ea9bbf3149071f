from types import SimpleNamespace

import pytest

from jaxids.stages.run import Run
from jaxids.study import run_study, running
from tests.study.support import write_study


@pytest.fixture(autouse=True)
def own_data_folder(monkeypatch):
    monkeypatch.delenv("JAXIDS_STUDY_DATA", raising=False)


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """The study of `support`, run in this process, with the work that it did."""
    folder = tmp_path_factory.mktemp("study")
    file = write_study(folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("JAXIDS_STUDY_DATA", raising=False)
        work = watch_work(patch)
        result = run_study(file, out=folder / "out", quiet=True)
    return SimpleNamespace(file=file, folder=result.folder, result=result, work=work)


@pytest.fixture
def work(monkeypatch):
    return watch_work(monkeypatch)


def watch_work(patch):
    """Record each preparation of data, and each run in which a stage made a checkpoint.

    A stage saves whenever it has trained or scored anything, and not when it only restores.
    """
    work = SimpleNamespace(prepared=[], stages=set())
    save, prepare_data = Run.save, running.prepare_data

    def saving(run, name, *arguments, **notes):
        work.stages.add((run.recipe.seed, name, run.folder.path))
        return save(run, name, *arguments, **notes)

    def preparing(recipe, *sources):
        work.prepared.append(recipe.seed)
        return prepare_data(recipe, *sources)

    running.prepared.cache_clear()
    patch.setattr(Run, "save", saving)
    patch.setattr(running, "prepare_data", preparing)
    return work
