"""Calls a gateway. A request whose reply is lost is sent again under the same idempotency key."""

import json
import os
import secrets
import time
from typing import Self, TypeVar

import requests
from pydantic import TypeAdapter, ValidationError

from voxtrail._errors import VoxtrailError
from voxtrail._gateway.hosts import LOOPBACK_NAMES, host_name
from voxtrail._gateway.messages import Problem

Shape = TypeVar("Shape")

_ATTEMPTS = 3
_CONNECT_AND_READ_SECONDS = (10, 900)


class TurnedDown(VoxtrailError):
    """The gateway answered with an error."""


def operator_token() -> str:
    """Empty if there is none."""
    token = os.environ.get("VOXTRAIL_TOKEN", "").strip()
    if not (token.isascii() and token.isprintable()):
        raise VoxtrailError("VOXTRAIL_TOKEN must be printable ASCII, since it travels in an HTTP header.")
    return token


class GatewayClient:
    def __init__(self, url: str, token: str) -> None:
        self.url = (url if "://" in url else f"http://{url}").rstrip("/")
        self._session = requests.Session()
        # As `auth` rather than a plain header, which an entry in ~/.netrc would replace.
        self._session.auth = _Bearer(token)
        self._session.trust_env = host_name(self.url) not in LOOPBACK_NAMES

    @classmethod
    def of_operator(cls, url: str) -> Self:
        if not (token := operator_token()):
            raise VoxtrailError("Set VOXTRAIL_TOKEN to the gateway's token.")
        return cls(url, token)

    def get(self, shape: type[Shape], route: str) -> Shape:
        return self._parse(shape, self.download(route))

    def post(self, shape: type[Shape], route: str, body: object) -> Shape:
        return self._parse(shape, self._send("POST", route, json.dumps(body).encode()))

    def download(self, route: str) -> bytes:
        return self._send("GET", route, None)

    def _send(self, method: str, route: str, body: bytes | None) -> bytes:
        headers = {"Content-Type": "application/json", "Idempotency-Key": secrets.token_hex(16)} if body else {}
        for attempt in range(_ATTEMPTS):
            time.sleep(0.2 * attempt)
            try:
                reply = self._session.request(
                    method,
                    self.url + route,
                    data=body,
                    headers=headers,
                    timeout=_CONNECT_AND_READ_SECONDS,
                    allow_redirects=False,
                )
            except requests.exceptions.SSLError as error:
                raise VoxtrailError(f"Cannot make a secure connection to {self.url}: {error}") from None
            except (requests.ConnectionError, requests.Timeout, requests.exceptions.ChunkedEncodingError):
                continue
            except requests.RequestException as error:
                raise VoxtrailError(f"Cannot call {self.url}: {error}") from None
            if reply.status_code != requests.codes.ok:
                raise TurnedDown(f"The gateway answered {reply.status_code}: {_detail(reply)}")
            return reply.content
        raise VoxtrailError(f"No gateway answers at {self.url}. Start one with `voxtrail serve`, or check the URL.")

    def _parse(self, shape: type[Shape], content: bytes) -> Shape:
        try:
            return TypeAdapter(shape).validate_json(content)
        except ValidationError:
            raise VoxtrailError(f"What answers at {self.url} is not a Voxtrail gateway of this version.") from None


class _Bearer(requests.auth.AuthBase):
    def __init__(self, token: str) -> None:
        self._token = token

    def __call__(self, request: requests.PreparedRequest) -> requests.PreparedRequest:
        request.headers["Authorization"] = f"Bearer {self._token}"
        return request


def _detail(reply: requests.Response) -> str:
    try:
        return Problem.model_validate_json(reply.content).detail
    except ValidationError:
        return reply.reason
