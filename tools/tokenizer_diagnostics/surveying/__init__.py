"""Diagnoses many models, on one converter or two, and groups what it finds by cause."""
