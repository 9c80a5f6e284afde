"""What only the desktop host serves, since only there can a person watch."""

from voxtrail_actions._wire import Done, Operation
from voxtrail_actions.base import Vector

#: The token that a bridge started from the panel expects, on both ends.
TOKEN_VARIABLE = "VOXTRAIL_SLICER_TOKEN"


class Announce(Operation[Done]):
    """An action has been logged. It holds nothing that the reader was not told."""

    name = "announce"
    answer = Done

    action: str
    #: As JSON, perhaps shortened.
    arguments: str
    ok: bool
    text: str
    cursor_ras: Vector | None
    #: The ids of the evidence to show: what still stands, in the space of the series on view.
    evidence: tuple[str, ...]
