from collections.abc import Sequence
from typing import Annotated, Any

from pydantic import Field

from ..errors import DiagnosisError
from ..reports.report import Result


def survey(models: Annotated[Sequence[str], Field(description="The models.")] = (), **shared: Any) -> Result:
    """Not built yet."""
    raise DiagnosisError("survey is not built yet.")
