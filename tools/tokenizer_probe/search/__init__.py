"""Finding inputs that fail, and making them small."""
