"""How ops lay values out in tensors. Op reproducers include these readers, so each stands alone.

A string is read as (bytes, skipped), where `skipped` marks an added token that later ops leave alone.
"""

from __future__ import annotations

from typing import Any

Piece = tuple[bytes, bool]


def read_strings(tensors: list[Any]) -> list[list[tuple[bytes, bool]]]:
    """Begins, ends, bytes and perhaps a skip mask, after the bounds of each row if the strings are ragged."""
    ragged = tensors[2].dtype.itemsize != 1
    begins, ends, data, *mask = tensors[2:] if ragged else tensors
    text, skipped = data.tobytes(), mask[0].tolist() if mask and mask[0].dtype == bool else []
    pieces = [
        (text[begin:end], index < len(skipped) and skipped[index])
        for index, (begin, end) in enumerate(zip(begins.tolist(), ends.tolist(), strict=True))
    ]
    rows = zip(tensors[0].tolist(), tensors[1].tolist(), strict=True) if ragged else [(0, len(pieces))]
    return [pieces[begin:end] for begin, end in rows]


def are_sound(tensors: list[Any]) -> bool:
    """Whether ragged strings lie inside their bytes without overlapping. Ops size their buffers on that."""
    rows_begin, rows_end, begins, ends, data = tensors[:5]
    if len(begins) != len(ends) or (rows_begin < 0).any() or (rows_end > len(begins)).any():
        return False
    return bool(
        (begins >= 0).all() and (ends >= begins).all() and (ends <= len(data)).all() and (begins[1:] >= ends[:-1]).all()
    )


def read_ids(tensors: list[Any]) -> list[list[int]]:
    """Begins, ends and ids, once or several times over; the rows of each follow those of the one before."""
    return [
        tensors[start + 2].reshape(-1)[begin:end].tolist()
        for start in range(0, len(tensors) - 2, 3)
        for begin, end in zip(tensors[start].reshape(-1), tensors[start + 1].reshape(-1), strict=True)
    ]


def read_dense(tensors: list[Any]) -> list[list[int]]:
    """The rows of each tensor in turn; a flat tensor is one row."""
    return [row.astype(int).tolist() for tensor in tensors for row in (tensor if tensor.ndim > 1 else [tensor])]


def read_sparse(tensors: list[Any]) -> list[list[int]]:
    """Indices, values and the dense shape."""
    indices, values, shape = tensors
    return [values[indices[:, 0] == row].tolist() for row in range(shape[0])]


def write_strings(pieces: list[Piece], tensors: int) -> list[Any]:
    """One row of strings for an op that is fed this many tensors: 5 and 6 are ragged, 4 and 6 have a mask."""
    import numpy as np

    lengths = np.array([len(text) for text, _ in pieces], np.int32)
    ends = np.cumsum(lengths, dtype=np.int32)
    strings = [ends - lengths, ends, np.frombuffer(b"".join(text for text, _ in pieces), np.uint8).copy()]
    rows = [np.zeros(1, np.int32), np.array([len(pieces)], np.int32)] if tensors >= 5 else []
    mask = [np.array([skipped for _, skipped in pieces], bool)] if tensors in (4, 6) else []
    return rows + strings + mask


def read_table(tensors: list[Any]) -> list[bytes]:
    """A constant list of strings, such as a vocabulary."""
    text = tensors[2].tobytes()
    return [text[begin:end] for begin, end in zip(tensors[0].tolist(), tensors[1].tolist(), strict=True)]


def write_table(entries: list[bytes]) -> list[Any]:
    return write_strings([(entry, False) for entry in entries], 3)
