"""Running converted graphs, and reading inside them, in a process that is allowed to crash."""
