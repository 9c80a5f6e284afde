"""How an action is refused."""

from typing import Literal

from voxtrail_actions.base import Value

ErrorCode = Literal[
    "unknown_action",
    "not_allowed",  # outside the track or the operator's list, or declined by a person
    "invalid_arguments",
    "unknown_id",  # no such series, frame, mark or evidence
    "outside_image",
    "different_space",
    "unsupported",  # wrong modality, unit or geometry for this action
    "unreadable_series",
    "nothing_found",
    "time_limit",
    "budget_spent",
    "episode_ended",
    "infrastructure",
]


class ActionError(Value):
    code: ErrorCode
    message: str


class Refusal(Exception):
    """Raised to refuse an action. The message goes to the reader: say what was wrong and what would work."""

    def __init__(self, code: ErrorCode, message: str) -> None:
        super().__init__(code, message)
        self.error = ActionError(code=code, message=message)

    def __str__(self) -> str:
        return self.error.message
