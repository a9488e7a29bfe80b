"""The two doors to tokenizer_diagnostics: MCP and the command line."""
