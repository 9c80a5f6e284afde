"""What an action gives back."""

from dataclasses import dataclass, field
from typing import Any

from voxtrail_actions.errors import ActionError
from voxtrail_actions.frames import FrameInfo


@dataclass(frozen=True)
class Frame:
    """An image with an id. A place on it resolves the same for the rest of the episode."""

    info: FrameInfo = field(repr=False)
    png: bytes = field(repr=False)

    @property
    def id(self) -> str:
        return self.info.id

    @property
    def width(self) -> int:
        return self.info.width

    @property
    def height(self) -> int:
        return self.info.height

    def __repr__(self) -> str:
        return f"Frame({self.id}, {self.width}x{self.height})"


@dataclass(frozen=True)
class Observation:
    ok: bool
    error: ActionError | None
    #: The result or the error in words. It does not repeat `warnings`.
    text: str
    data: dict[str, Any] = field(default_factory=dict)
    warnings: list[str] = field(default_factory=list)
    frames: list[Frame] = field(default_factory=list)
