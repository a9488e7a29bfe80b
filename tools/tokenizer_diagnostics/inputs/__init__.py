"""The inputs that are read on our side of the pipe."""
