"""A result in words: summaries, Markdown, the handoff, and fitting it into a reply."""
