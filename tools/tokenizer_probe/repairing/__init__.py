"""Chooses among repairs, and writes the export that they make."""
