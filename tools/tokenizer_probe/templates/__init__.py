"""Chats and chat templates. transformers renders a template with Jinja, and GenAI with minja, which knows less.

- `requests` and `suite`: a chat as a `Case`, and the chats that are tried.
- `mended`: a template that `repair` wrote. `served` and `marks`: the Model Server's Jinja, and what it looks for.
- `reading`: the variables and message fields that a template reads, with values for them.
- `template` and `printing`: a template as tags that can each be rewritten, with the rest left as it was written.
- `rules`, `patterns`, `rewrites`: for each known gap in minja, an equal way to write the same thing.
- `rewriting`: a template with some of those rules applied.
- `experiments`: which rules cure a difference. That names the construct; `mending` keeps the cure.
  `serving` does both for the Model Server.
- `reducing`: the smallest piece of a template, where no rule helps.

Only the first five can be imported without jinja2.
"""
