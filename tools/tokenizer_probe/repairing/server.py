"""What `repair` does for the Model Server, besides rewriting the template."""

from __future__ import annotations

from collections.abc import Iterator

from ..bench.session import Session
from ..blame.server import unparsed_files
from .measuring import NO_FIX, Mend
from .writing import Draft


def remove_byte_order_marks(draft: Draft, written: Session) -> Iterator[Mend]:
    export, new = written.export, draft
    assert export
    did = "Removed the byte order mark from a file of settings, which the Model Server could not parse."
    for name in unparsed_files(export, written.intent.takes_pairs) if written.intent.runtime == "server" else ():
        if (text := (export.folder / name).read_bytes().decode(errors="replace")).startswith("\ufeff"):
            new = new.with_file(name, text[1:], did)
    if new is not draft:
        yield Mend(did=did, hint=NO_FIX, draft=new)
