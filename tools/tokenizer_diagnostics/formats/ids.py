"""Checks the ids that a file gives to its tokens."""

from collections.abc import Iterable
from pathlib import Path
from reprlib import repr as brief

from ..errors import DiagnosisError

# The converter makes a list as long as the highest id.
MAX_ID = 5_000_000


def check_id(token: object, token_id: object, where: str | Path) -> None:
    if type(token_id) is not int or not 0 <= token_id <= MAX_ID:
        raise DiagnosisError(
            f"{where} gives {brief(token)} the id {brief(token_id)}. Use a whole number from 0 to {MAX_ID:,}."
        )


def check_distinct_ids(ids: Iterable[tuple[object, object]], where: str | Path) -> None:
    owners: dict[object, object] = {}
    for token, token_id in ids:
        check_id(token, token_id, where)
        if token_id in owners:
            raise DiagnosisError(
                f"{where} gives the id {token_id} to both {brief(owners[token_id])} and {brief(token)}. "
                "Give each token an id of its own."
            )
        owners[token_id] = token
