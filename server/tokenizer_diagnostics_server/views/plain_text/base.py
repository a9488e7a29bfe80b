"""What the results' texts share."""

from functools import singledispatch

from tokenizer_diagnostics.results.report import Result


@singledispatch
def lines_of(result: Result) -> list[str]:
    raise NotImplementedError(type(result))
