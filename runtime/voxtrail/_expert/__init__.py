"""The expert actions. Handlers run in the episode's process; the algorithms in a worker that can be killed."""

from collections.abc import Callable
from typing import Any

from voxtrail_actions.base import Action

HANDLERS: dict[type[Action], Callable[[Any, Any], Any]] = {}
