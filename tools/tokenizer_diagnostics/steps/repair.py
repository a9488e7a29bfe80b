from typing import Any

from ..errors import DiagnosisError
from ..reports.report import Result


def repair(model_id: str, **shared: Any) -> Result:
    """Not built yet."""
    raise DiagnosisError("repair is not built yet.")
