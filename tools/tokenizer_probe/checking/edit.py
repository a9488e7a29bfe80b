"""Whether a fault lies in what was edited. It is a guess, for inputs of which there is no record."""

from __future__ import annotations

from ..records import IN_CONVERTER, Case
from ..records.verification import Edit, function_of
from ..search.corpus import CORPUS
from ..search.ledger import Cause


def holds(edit: Edit, cause: Cause) -> bool:
    fault = cause.fault
    if fault.is_skew or fault.layer not in IN_CONVERTER:
        return False
    if (fault.layer == "cpp" and edit.library_changed) or (fault.stage in edit.stages and is_plain(cause)):
        return True
    # Related functions serve many steps, so they count only for a fault too plain to have been there all along.
    places = fault.site.places[: 4 if is_plain(cause) else 1]
    return any(edit.has(function_of(place)) for place in places)


def is_plain(cause: Cause) -> bool:
    """Whether it stops the conversion, or shows on a simple sentence."""
    if cause.shown.options.pair:
        return False
    simple = {Case((text,)) for text in CORPUS["english"] if text.isascii()}
    return cause.fault.symptom == "conversion_error" or not simple.isdisjoint(cause.cases)
