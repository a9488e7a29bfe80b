"""A result as one screen, for a person at a terminal, a prompt or a notebook."""
