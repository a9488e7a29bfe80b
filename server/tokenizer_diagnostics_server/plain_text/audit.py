"""The result of audit as Markdown."""
