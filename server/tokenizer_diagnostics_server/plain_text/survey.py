"""The result of survey as Markdown."""
