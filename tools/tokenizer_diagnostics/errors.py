"""The one error that callers are meant to catch."""


class DiagnosisError(Exception):
    """No result is possible. The message names the cause and the next step."""
