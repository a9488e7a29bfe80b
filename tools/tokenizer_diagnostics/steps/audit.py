from typing import Any

from ..errors import DiagnosisError
from ..reports.report import Result


def audit(model_id: str, **shared: Any) -> Result:
    """Not built yet."""
    raise DiagnosisError("audit is not built yet.")
