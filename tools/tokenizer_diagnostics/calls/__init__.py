"""From a caller's arguments to a job for a worker."""
