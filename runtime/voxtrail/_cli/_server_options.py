"""The options that `serve`, `mcp` and `episode` share."""

from pathlib import Path
from typing import Annotated

import typer

DEFAULT_PORT = 8765


def _split_at_commas(values: list[str] | None) -> list[str] | None:
    return [name for value in values for name in value.replace(",", " ").split()] if values else None


StudiesOption = Annotated[
    Path, typer.Option("--studies", metavar="DIR", help="Each folder, image file or zip in it is a study.")
]
OutOption = Annotated[Path, typer.Option("--out", metavar="DIR", help="Where trajectories go, a folder each.")]
IdleOption = Annotated[
    float, typer.Option("--idle-seconds", min=1, help="End and seal an episode that is left alone for this long.")
]
AllowOption = Annotated[
    list[str] | None,
    typer.Option("--allow", metavar="ACTION,...", callback=_split_at_commas, help="Narrow the track to these."),
]
