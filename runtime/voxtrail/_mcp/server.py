"""Serves the tools to one client."""

from importlib.metadata import version

import anyio
from mcp.server.context import ServerRequestContext
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server
from mcp.types import CallToolRequestParams, CallToolResult, ListToolsResult, PaginatedRequestParams

from voxtrail._mcp.tools import ReadingTools

_INSTRUCTIONS = (
    "Reads medical imaging studies in 3D Slicer, for research. Call list_studies, then open_study, which explains "
    "how to look and point. Finish with submit_answer. Every action is recorded."
)


async def serve_stdio(tools: ReadingTools) -> None:
    """Returns when the client closes standard input."""
    # First come, first served, so that calls sent together act in the order they were written.
    one_at_a_time = anyio.Lock()

    async def list_tools(_: ServerRequestContext[object], __: PaginatedRequestParams | None) -> ListToolsResult:
        return ListToolsResult(tools=tools.describe())

    async def call_tool(context: ServerRequestContext[object], call: CallToolRequestParams) -> CallToolResult:
        told = context.session.client_params
        client = told.client_info.name[:100] if told else "client"
        async with one_at_a_time:
            return await anyio.to_thread.run_sync(lambda: tools.call(call.name, call.arguments or {}, client=client))

    server: Server[object] = Server(
        "voxtrail",
        version=version("voxtrail"),
        instructions=_INSTRUCTIONS,
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )
    async with stdio_server() as (incoming, outgoing):
        await server.run(incoming, outgoing, server.create_initialization_options())
