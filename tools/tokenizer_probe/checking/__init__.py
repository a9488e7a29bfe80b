"""Checks a fix: the cause is gone, nothing that agreed now differs, and no other tokenizer breaks."""
