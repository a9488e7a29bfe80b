"""Each tool's result as Markdown. Importing a module registers its results with `lines_of`."""

from . import audit, diagnosis, repair, survey, verification  # noqa: F401
from .base import lines_of

__all__ = ["lines_of"]
