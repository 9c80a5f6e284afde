"""The expert actions. Handlers run in the episode's process; the algorithms in a worker that can be killed."""

from collections.abc import Callable
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

from pydantic import create_model

from voxtrail_actions import expert
from voxtrail_actions.base import Action

if TYPE_CHECKING:
    from voxtrail._viewer import Reply, Viewer

__all__ = ["HANDLERS", "as_offered", "warm_up"]


def _handler_in(module: str) -> Callable[["Viewer", Any], "Reply"]:
    """Imported on first use: an episode without tools, and the worker, need none of it."""

    def handle(viewer: "Viewer", action: Action) -> "Reply":
        reply: Reply = getattr(import_module(f"{__name__}.handlers.{module}"), action.name)(viewer, action)
        return reply

    return handle


HANDLERS: dict[type[Action], Callable[["Viewer", Any], "Reply"]] = {
    expert.FindCandidates: _handler_in("finding"),
    expert.SegmentAt: _handler_in("segmenting"),
    expert.SegmentThreshold: _handler_in("segmenting"),
    expert.EditSegment: _handler_in("segmenting"),
    expert.SegmentStatistics: _handler_in("statistics"),
    expert.Register: _handler_in("comparing"),
    expert.Subtract: _handler_in("comparing"),
    expert.RunModel: _handler_in("running"),
}


def warm_up() -> None:
    """Starts the worker in the background, so that the first tool need not wait for it."""
    from voxtrail._expert import worker

    worker.warm_up()


def as_offered(model: type[Action]) -> type[Action]:
    """An action as a reader is told of it: `run_model` names the operator's models."""
    if model is not expert.RunModel:
        return model
    from voxtrail._expert.neural.catalogue import describe, read_catalogue

    return _redescribed(model, f"Segment with a neural model. {describe(read_catalogue())}")


@cache
def _redescribed(model: type[Action], description: str) -> type[Action]:
    return create_model(model.__name__, __base__=model, __doc__=description)
