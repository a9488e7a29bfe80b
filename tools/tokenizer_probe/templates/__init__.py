"""Chats and chat templates. transformers renders a template with Jinja, and GenAI with minja, which knows less.

- `requests` and `suite`: a chat as a `Case`, and the chats that are tried.
- `mended`: a template that `repair` wrote. `served`: the Model Server's Jinja.
- `template` and `printing`: a template as tags that can each be rewritten, with the rest left as it was written.
- `rules`, `patterns`, `rewrites`: for each known gap in minja, an equal way to write the same thing.
- `rewriting`: a template with some of those rules applied.
- `experiments`: which rules cure a difference. That names the construct; `mending` keeps the cure.
- `reducing`: the smallest piece of a template, where no rule helps.

Only the first four can be imported without jinja2.
"""
