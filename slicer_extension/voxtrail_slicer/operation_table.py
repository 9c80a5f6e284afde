"""How a handler is tied to the operation that it serves."""

from collections.abc import Callable
from typing import Any

from voxtrail_actions._wire import Operation
from voxtrail_actions.base import Value
from voxtrail_slicer.workspace import Workspace

#: Takes the operation and its raw bytes; gives the answer and its raw bytes.
Handler = Callable[[Workspace, Any, bytes], tuple[Value, bytes]]
OperationTable = dict[type[Operation[Any]], Handler]
