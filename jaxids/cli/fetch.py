"""`jaxids fetch`: download a public dataset, or say where to get it."""

import shlex

from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn

from jaxids.data.downloads import cache_folder, download
from jaxids.data.profiles import PROFILES
from jaxids.errors import unknown_name


def fetch_dataset(name: str) -> None:
    """Fetch the dataset into the cache, and print the command that searches it."""
    key = name.lower()
    if key not in PROFILES:
        raise unknown_name("dataset", name, PROFILES)
    profile = PROFILES[key]
    console = Console(markup=False, emoji=False, highlight=False, soft_wrap=True)
    if not profile.downloads:
        console.print(f"{profile.name} has to be downloaded by hand, from {profile.homepage}")
        console.print(profile.instructions)
        return
    command = ["jaxids", "search"]
    columns = TextColumn("{task.description}"), BarColumn(), DownloadColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
        for file in profile.downloads:
            path = download(file, cache_folder(key), _Bar(progress, file.filename))
            command += ["--test", str(path)] if file.is_test else [str(path)]
    console.print(
        f"{profile.name} is in {cache_folder(key)}. Terms and citation: {profile.homepage}"
    )
    console.print(shlex.join(command))


class _Bar:
    """A line of rich's display behind the few tqdm members that pooch uses."""

    def __init__(self, progress: Progress, title: str) -> None:
        self.total = 0
        self._progress = progress
        self._task = progress.add_task(title, total=None)

    def update(self, size: int) -> None:
        self._progress.update(self._task, total=self.total or None, advance=size)

    def reset(self) -> None:
        self._progress.reset(self._task)

    def close(self) -> None:
        self._progress.remove_task(self._task)
