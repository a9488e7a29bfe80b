"""Who may call the server over HTTP. Every local user can reach a port, and a call can run any program."""

import hmac
from dataclasses import dataclass, field
from typing import Any

from mcp.server.auth.provider import AccessToken
from mcp.server.auth.settings import AuthSettings
from pydantic import AnyHttpUrl


@dataclass(frozen=True)
class _OneToken:
    token: str = field(repr=False)

    async def verify_token(self, token: str) -> AccessToken | None:
        # As bytes, since `compare_digest` raises on text that is not ASCII.
        if not hmac.compare_digest(token.encode(), self.token.encode()):
            return None
        return AccessToken(token=token, client_id="owner", scopes=[])


def requiring(token: str, address: str) -> dict[str, Any]:
    """The server's arguments. The SDK wants an issuer; with no resource URL, it sends no client there to sign in."""
    return {
        "token_verifier": _OneToken(token),
        "auth": AuthSettings(issuer_url=AnyHttpUrl(address), resource_server_url=None),
    }
