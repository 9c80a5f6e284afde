"""The MCP server: the operator's studies and the same actions, over standard input and output."""
