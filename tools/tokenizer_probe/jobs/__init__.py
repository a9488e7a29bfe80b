"""What a worker can be asked to do. Each job takes the session and a budget first, and returns one record."""
