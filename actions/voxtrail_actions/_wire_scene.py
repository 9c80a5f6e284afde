"""The operation that saves Slicer's scene."""

from voxtrail_actions._wire import Done, Layer, Operation
from voxtrail_actions.base import Value, Vector


class Opening(Value):
    """What the three slice views show when the scene is opened."""

    centre_ras: Vector
    field_mm: float
    background: Layer
    foreground: Layer | None = None
    opacity: float = 0.5


class SaveScene(Operation[Done]):
    """The answer is followed by the bytes of a `.mrb`. The scene is of no further use afterwards."""

    name = "save_scene"
    answer = Done

    opening: Opening
    #: How to display each volume.
    layers: tuple[Layer, ...]
