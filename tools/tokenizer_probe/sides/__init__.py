"""The two sides of a comparison: the original tokenizer and its conversion."""
