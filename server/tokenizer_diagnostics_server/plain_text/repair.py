"""The result of repair as Markdown."""
