"""Runs the App's OAuth web flow, only to learn who someone is. Their token is not kept."""

import base64
import hashlib
from dataclasses import dataclass, field
from urllib.parse import urlencode

import aiohttp

from bot.github.client import TIMEOUT, Client
from bot.github.errors import Refused, Unavailable
from bot.model.people import Account


@dataclass(frozen=True)
class OAuth:
    web_url: str
    api_url: str
    client_id: str
    client_secret: str = field(repr=False)
    callback_url: str

    def authorize_url(self, state: str, verifier: str) -> str:
        challenge = base64.urlsafe_b64encode(hashlib.sha256(verifier.encode()).digest()).rstrip(b"=")
        query = {
            "client_id": self.client_id, "redirect_uri": self.callback_url, "state": state,
            "code_challenge": challenge.decode(), "code_challenge_method": "S256",
        }  # fmt: skip
        return f"{self.web_url}/login/oauth/authorize?{urlencode(query)}"

    async def _token(self, session: aiohttp.ClientSession, code: str, verifier: str) -> str:
        form = {
            "client_id": self.client_id, "client_secret": self.client_secret, "code": code,
            "redirect_uri": self.callback_url, "code_verifier": verifier,
        }  # fmt: skip
        url, headers = f"{self.web_url}/login/oauth/access_token", {"Accept": "application/json"}
        try:
            async with session.post(url, data=form, headers=headers, allow_redirects=False) as reply:
                reply.raise_for_status()
                answer = await reply.json()
        except (aiohttp.ClientError, TimeoutError, ValueError) as error:
            raise Unavailable(f"GitHub gave no token: {str(error) or 'it timed out'}") from None
        # A refusal comes with the status 200.
        if not isinstance(answer, dict) or not answer.get("access_token"):
            raise Refused(reply.status, str(answer.get("error") if isinstance(answer, dict) else answer))
        return str(answer["access_token"])

    async def account(self, code: str, verifier: str) -> Account:
        """Exchange an OAuth code, and return the account that it belongs to."""
        async with aiohttp.ClientSession(timeout=TIMEOUT, trust_env=True) as session:
            token = await self._token(session, code, verifier)

            async def authorize(_renew: bool) -> str:
                return f"Bearer {token}"

            user = await Client(session, self.api_url, authorize, 1).getitem("user")
        return Account(user["id"], user["login"])
