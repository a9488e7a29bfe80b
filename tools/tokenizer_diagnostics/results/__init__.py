"""The results of the tools, and saving and reopening them."""
