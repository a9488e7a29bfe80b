"""The experiments. They run in the user's interpreter, on Python 3.10 or later, and are not a public API."""
