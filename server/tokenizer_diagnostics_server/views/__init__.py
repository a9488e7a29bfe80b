"""What a result looks like: one screen for a person, and plain text for a pipe."""
