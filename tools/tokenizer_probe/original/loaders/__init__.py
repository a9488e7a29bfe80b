"""One module for each kind of tokenizer. Nothing outside this package knows the kinds.

A module's `load(**arguments)` returns `(tokenizer, reference)`:

- `tokenizer` is the transformers tokenizer to convert.
- `reference` is None when that tokenizer is itself the original. Otherwise it is the library that the user trains
  with: an object with `name`, `wrapping` (a sentence on how `tokenizer` was built from the file),
  `encode(text, add_special_tokens) -> list[int]` and `decode(ids, skip_special_tokens) -> str`.

Reproducers include a module's whole source, so it imports nothing of ours and imports libraries inside its functions.
"""
