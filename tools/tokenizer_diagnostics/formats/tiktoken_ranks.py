"""A tiktoken rank file: a token in base64 and its rank on each line."""

import re
from itertools import count
from reprlib import repr as brief

from tokenizer_probe.records import Setup

from ..errors import DiagnosisError
from .file import FileArguments, TokenizerFile, check_distinct_ids

# Every token is built from single bytes, so these come first and set the file apart from a list of word counts.
FIRST_RANK = re.compile(r"(?:\s|#[^\r\n]*+)*+[A-Za-z0-9+/]{2}==[ \t]+[0-9]")
# A lone "=" is the empty token, which Whisper's file has.
RANK = re.compile(r"(?=\S)((?:[A-Za-z0-9+/]{4})*+(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?|=)\s+([0-9]{1,20})")
TOKEN_WITH_ID = re.compile(r"(.+)=(-?[0-9]{1,100})", re.DOTALL)


def tiktoken_ranks(file: TokenizerFile, request: FileArguments) -> Setup | None:
    if not FIRST_RANK.match(file.text):
        return None
    if not request.split_pattern:
        raise DiagnosisError(
            f"{file.path} is a tiktoken rank file, which does not hold the pattern that splits text into words. "
            "Pass the `pat_str` that it was trained with as `split_pattern`, and any `special_tokens`."
        )
    ranks = read_ranks(file)
    check_distinct_ids(ranks.items(), file.path)
    special_ids = number_special_tokens(request.special_tokens, max(ranks.values()) + 1)
    check_distinct_ids([*ranks.items(), *special_ids.items()], f"`special_tokens` with {file.path}")
    arguments = {"path": str(file.path), "split_pattern": request.split_pattern, "special_tokens": special_ids}
    return Setup("tiktoken_ranks", arguments)


def read_ranks(file: TokenizerFile) -> dict[str, int]:
    ranks: dict[str, int] = {}
    for number, line in enumerate(map(str.strip, file.text.splitlines()), 1):
        if not line or line.startswith("#"):
            continue
        match = RANK.fullmatch(line)
        if not match:
            raise DiagnosisError(
                f"Line {number} of {file.path} is {brief(line)}, not a token in base64 and its rank. Correct it."
            )
        if match[1] in ranks:
            raise DiagnosisError(f"Line {number} of {file.path} ranks {brief(match[1])} again. Keep one of its lines.")
        ranks[match[1]] = int(match[2])
    return ranks


def number_special_tokens(items: list[str], first_free_id: int) -> dict[str, int]:
    """Each item is `token=id`, or `token` for the next id that nothing else has."""
    given: dict[str, int | None] = {}
    for item in items:
        match = TOKEN_WITH_ID.fullmatch(item)
        token = match[1] if match else item
        if not token or token in given:
            raise DiagnosisError(
                f"{brief(item)} in `special_tokens` is empty or repeated. Give each once, as `token` or `token=id`."
            )
        given[token] = int(match[2]) if match else None
    taken = set(given.values())
    free_ids = (token_id for token_id in count(first_free_id) if token_id not in taken)
    return {token: next(free_ids) if token_id is None else token_id for token, token_id in given.items()}
