"""Tries repairs, keeps those that help and break nothing, and writes the export."""
