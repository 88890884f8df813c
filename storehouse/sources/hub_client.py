"""Send GraphQL queries to Catalysis-Hub. The key goes into one header, to one address, and nowhere else."""

import json
import os
import re
import urllib.error
import urllib.parse
import urllib.request
from dataclasses import dataclass, field
from http.client import HTTPException
from typing import Any, Self

from storehouse.errors import InputError
from storehouse.sources.hub_quota import Quota
from storehouse.version import VERSION

DEFAULT_URL = "https://api-catalysis-hub.slac.stanford.edu/graphql"
TIMEOUT = 120  # seconds of silence
LARGEST_ANSWER = 64 * 2**20  # bytes
_REFUSALS = {
    401: "the hub does not accept CATHUB_API_KEY. Get a key at /auth/login on the hub's address",
    403: "the hub refuses this account, which it may have suspended",
    429: "the hub says that this account asks too often. Is another client using the key? Try again later",
}


class _Unanswered(Exception):
    """A fault that a second attempt may not meet."""


class _NoRedirects(urllib.request.HTTPRedirectHandler):
    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


@dataclass(frozen=True)
class HubClient:
    url: str
    key: str = field(repr=False)
    quota: Quota

    @classmethod
    def from_environment(cls, max_requests: int | None) -> Self | None:
        """None without a key."""
        if max_requests is not None and max_requests < 0:
            raise InputError("The number of requests cannot be negative.")
        key = os.environ.get("CATHUB_API_KEY", "").strip()
        if not key or max_requests == 0:
            return None
        if not re.fullmatch(r"[!-~]+", key):
            raise InputError("CATHUB_API_KEY holds spaces or other characters that no key has. Copy it again.")
        url = os.environ.get("STOREHOUSE_HUB_URL") or DEFAULT_URL
        if not re.fullmatch(r"(https://[^@/?#\s]+|http://(127\.0\.0\.1|localhost|\[::1\])(:\d+)?)(/[^?#\s]*)?", url):
            raise InputError("STOREHOUSE_HUB_URL must be a plain https:// address, since the key is sent there.")
        return cls(url, key, Quota(max_requests))

    def ask(self, query: str, root: str) -> dict[str, Any]:
        """The answer's `root`, in which the hub puts nulls for values that it cannot send."""
        try:
            try:
                answer = self._post(query)
            except _Unanswered:
                answer = self._post(query)
        except _Unanswered as error:
            raise InputError(f"{self.url} did not answer ({self._without_key(error)}). Try again later") from None
        data = (answer.get("data") or {}).get(root)
        if not isinstance(data, dict) or not isinstance(data.get("edges"), list):
            messages = "; ".join(str(error.get("message")) for error in answer.get("errors") or [])
            raise InputError(f"the hub could not answer the query: {messages[:300] or 'it gave no reason'}")
        return data

    def _post(self, query: str) -> dict[str, Any]:
        headers = {"Content-Type": "application/json", "User-Agent": f"storehouse/{VERSION}", "X-API-Key": self.key}
        request = urllib.request.Request(self.url, json.dumps({"query": query}).encode(), headers)
        # A proxy only tunnels https, but would read plain http.
        proxies = urllib.request.ProxyHandler(None if self.url.startswith("https:") else {})
        self.quota.wait_for_turn()
        try:
            with urllib.request.build_opener(_NoRedirects, proxies).open(request, timeout=TIMEOUT) as response:
                body = response.read(LARGEST_ANSWER + 1)
                if response.length and len(body) <= LARGEST_ANSWER:
                    raise _Unanswered("its answer was cut short")
        except urllib.error.HTTPError as error:
            with error:
                body = self._refusal(error)
        except (OSError, HTTPException) as error:
            raise _Unanswered(getattr(error, "reason", error)) from None
        try:
            answer = json.loads(self._without_key(body.decode()))
        except ValueError:
            answer = None
        if not isinstance(answer, dict):
            raise InputError(f"{self.url} did not answer with JSON of under {LARGEST_ANSWER // 2**20} MB")
        return answer

    def _refusal(self, error: urllib.error.HTTPError) -> bytes:
        """Only a query that the hub finds wrong has an answer worth reading."""
        if error.code == 400:
            return error.read(LARGEST_ANSWER)
        if error.code >= 500:
            raise _Unanswered(f"status {error.code}") from None
        if 300 <= error.code < 400:
            target = urllib.parse.urljoin(self.url, error.headers.get("Location", "")).partition("?")[0]
            raise InputError(
                f"{self.url} redirects to {self._without_key(target)}, and the key is never sent across a redirect. "
                "If the hub has moved there, set STOREHOUSE_HUB_URL"
            ) from None
        raise InputError(_REFUSALS.get(error.code, f"{self.url} answered with status {error.code}")) from None

    def _without_key(self, text: object) -> str:
        return str(text).replace(self.key, "[key]")
