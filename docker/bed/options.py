"""The options that the commands with a test bed share."""

from typing import Annotated

import typer

from bed.layout import RELEASES

Debian = Annotated[
    int,
    typer.Option(min=min(RELEASES), max=max(RELEASES), envvar="TESTBED_DEBIAN", help="Slurm 22.05, 24.11 or 26.05."),
]
