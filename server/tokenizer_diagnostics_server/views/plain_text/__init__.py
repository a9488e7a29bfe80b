"""Each tool's result as Markdown. Importing a module registers its results with `lines_of`."""

from . import audit, changes, diagnosis  # noqa: F401
from .base import lines_of

__all__ = ["lines_of"]
