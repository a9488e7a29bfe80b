"""One module for each tool. A function's docstring is its description in MCP and on the command line."""
