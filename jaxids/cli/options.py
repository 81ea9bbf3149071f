"""The arguments and options that several commands share."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

Data = Annotated[list[str], Argument(metavar="DATA...", help="Files, folders, or `demo`.")]
Run = Annotated[Path, Argument(metavar="RUN", help="A run's folder.")]
Test = Annotated[list[str] | None, Option(metavar="DATA", help="Test rows, scored as given.")]
Label = Annotated[str | None, Option(metavar="COLUMN", help="The label, if not recognised.")]
Recipe = Annotated[
    str | None, Option(metavar="NAME|FILE.toml", help="`auto`, or see `jaxids recipes`.")
]
Seed = Annotated[int | None, Option(metavar="S", help="Seeds the split, swarm and networks.")]
Paper = Annotated[
    bool, Option("--paper-protocol", help="Use the paper's columns and split, leaks included.")
]
Settings = Annotated[
    list[str] | None, Option("--set", metavar="KEY=VALUE", help="Override a recipe's key.")
]
Generations = Annotated[int | None, Option(metavar="T", help="Ask/tell rounds in all.")]
Budget = Annotated[str | None, Option(metavar="10m", help="Wall time for this command.")]
Memory = Annotated[str | None, Option(metavar="6GB", help="Limit for networks in training.")]
MaxFpr = Annotated[
    float | None, Option(metavar="0.01", help="The share of benign rows that may raise an alarm.")
]
TrustCode = Annotated[
    bool, Option("--trust-code", help="Import the `module:Name` code that the run names.")
]
