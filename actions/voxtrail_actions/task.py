"""What a reader is asked, what it may use, and what it answers."""

from typing import Literal, Self

from pydantic import Field, model_validator

from voxtrail_actions.base import Layer, Value

Track = Literal["viewer", "tools", "open"]

TRACK_LAYERS: dict[Track, tuple[Layer, ...]] = {
    "viewer": ("primitive", "evidence", "always"),
    "tools": ("primitive", "evidence", "expert", "always"),
    "open": ("primitive", "evidence", "expert", "always"),
}

Outcome = Literal[
    "answered",
    "abstained",
    "budget",
    "closed",
    "infrastructure",
    "provider",
    "refused",  # the model declined the task
    "empty",  # its replies held nothing usable
    "cut_off",  # its replies hit the output limit
]


class Question(Value):
    id: str = Field(default="q1", min_length=1)
    text: str = Field(min_length=1)
    #: Lettered from A in this order. Empty for a free-text question.
    options: tuple[str, ...] = Field(default=(), max_length=26)


class Task(Value):
    questions: tuple[Question, ...] = Field(min_length=1)
    #: Said once, before the questions.
    instructions: str = ""

    @model_validator(mode="after")
    def _ids_differ(self) -> Self:
        if len({question.id for question in self.questions}) < len(self.questions):
            raise ValueError("two questions have the same id")
        return self


class Budget(Value):
    """Limits on one episode; null is no limit. The episode holds `max_actions`, the agent loop the rest."""

    max_actions: int | None = Field(default=None, ge=0)
    #: Whether refused actions count towards `max_actions`.
    count_refused: bool = False
    max_rounds: int | None = Field(default=None, ge=0)
    max_seconds: float | None = Field(default=None, gt=0)
    max_tokens: int | None = Field(default=None, gt=0)
    max_cost_usd: float | None = Field(default=None, gt=0)


class Answer(Value):
    """A submitted answer. A choice is stored as its option's text, however it was given."""

    answers: dict[str, str] = Field(default_factory=dict)
    #: Evidence ids, the main one first.
    evidence: tuple[str, ...] = ()
    confidence: float | None = None
    abstain: bool = False
    rationale: str = ""
