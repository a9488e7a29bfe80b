"""Child processes: starting them, keeping them warm, and making sure that they end."""
