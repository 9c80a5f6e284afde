"""The HTTP gateway.

`catalog`, `hosted` and `registry` hold studies and episodes and know nothing of HTTP; the MCP server uses them too.
`app` builds the application from the routes, and `server` runs it.
"""
