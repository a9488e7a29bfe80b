"""OpenNMTTokenizer, which is a library of its own and is never part of a graph."""

from __future__ import annotations

from typing import Any, NoReturn

from ...records import Unconvertible

WHY = (
    "OpenNMTTokenizer runs in the pyonmttok library, outside any graph, so there is nothing to convert. "
    "Serving must tokenize first, with pyonmttok and the same options, and give the model the tokens."
)


def load(params: dict[str, Any]) -> NoReturn:
    try:
        import pyonmttok
    except ImportError:
        raise Unconvertible("OpenNMTTokenizer", f"{WHY} Install pyonmttok to see them here.", None) from None

    try:
        tokenizer = pyonmttok.Tokenizer(**{"mode": "conservative", **params})
    except (TypeError, ValueError, RuntimeError) as error:
        reason = str(error).partition("\n")[0]
        raise Unconvertible("OpenNMTTokenizer", f"{WHY} pyonmttok refuses these options: {reason}", None) from error
    raise Unconvertible("OpenNMTTokenizer", WHY, lambda text: tokenizer.tokenize(text, training=False)[0])
