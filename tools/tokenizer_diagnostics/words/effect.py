"""What the differing rows do to the model's output."""

from tokenizer_probe.records.auditing import Audited
from tokenizer_probe.records.effect import Effect
from tokenizer_probe.support.wording import count

_REASONS_NAMED = 2


def number(value: float) -> str:
    """
    >>> number(0.978), number(1e-6), number(1.0)
    ('0.978', '0.000001', '1')
    """
    return f"{value:f}".rstrip("0").rstrip(".")


def in_brief(effect: Effect) -> str:
    """
    >>> in_brief(Effect("cosine", rows=8, median=0.99, worst=0.88))
    'cosine 0.88 at worst, median 0.99'
    """
    what = "cosine" if effect.measure == "cosine" else "score moves"
    if effect.rows == 1:
        return f"{what} {number(effect.worst)}"
    return f"{what} {number(effect.worst)} at worst, median {number(effect.median)}"


def effect_sentences(found: Audited) -> list[str]:
    measured = found.measured
    if not measured or not found.failed:
        return []
    sentences, unfit = [], sum(measured.unfit.values())
    effect = measured.overall
    if effect:
        which = "that row" if found.failed == 1 else "all of them"
        if effect.rows < found.failed:
            is_a_sample = effect.rows + unfit < found.failed and not measured.trouble
            which = f"a sample of {effect.rows:,}, drawn from each cause" if is_a_sample else f"{effect.rows:,} of them"
        size = number(effect.worst)
        if effect.rows > 1:
            size += f" at worst, and {number(effect.median)} at the median"
        if effect.measure == "cosine":
            moves = f"the cosine between the right vector and the one that you get is {size} (1 is no change)"
        else:
            moves = f"the relevance score, which runs from 0 to 1, moves by {size}"
        sentences.append(f"The model was run on {which}: {moves}.")
    if unfit:
        reasons = "; ".join(f"{rows:,} where {why}" for why, rows in list(measured.unfit.items())[:_REASONS_NAMED])
        sentences.append(f"{count(unfit, 'row')} cannot be measured, and may be worse: {reasons}.")
    if measured.trouble:
        sentences.append(f"The effect on the model was not {'wholly ' if effect else ''}measured: {measured.trouble}.")
    return sentences
