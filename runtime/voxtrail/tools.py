"""Adding a segmentation tool to `run_model`.

A tool is a function from `ToolRequest` to `ToolResult`, named by an entry point in the group `voxtrail.tools`. It runs
in a worker process with a time limit, and only if the operator lists it.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from voxtrail_actions.base import Plane, Vector

if TYPE_CHECKING:
    import SimpleITK as sitk

__all__ = ["ToolRefusal", "ToolRequest", "ToolResult"]


@dataclass(frozen=True, kw_only=True)
class ToolRequest:
    #: One for each of the listed `channels`, or just the series asked for. All have that series' grid.
    images: tuple["sitk.Image", ...]
    #: Where the reader pointed, or the middle of its box. RAS: negate the first two for SimpleITK's LPS.
    point_ras: Vector | None
    #: Two opposite corners of the reader's box.
    box_ras: tuple[Vector, Vector] | None
    #: The plane that the reader was looking at, and the values that it saw as black and as white.
    plane: Plane
    window: tuple[float, float]
    #: The label that the reader asked for. It is the reader's own text.
    structure: str | None
    #: The `options` table of the operator's entry.
    options: Mapping[str, object]


@dataclass(frozen=True, kw_only=True)
class ToolResult:
    #: Not zero inside, on any grid in the same patient space.
    mask: "sitk.Image"
    label: str = "lesion"
    weights_sha256: str | None = None


class ToolRefusal(Exception):
    """Raise it to tell the reader why the tool does not apply. Any other exception ends the episode."""
