"""How each provider is reached: its key, its address and its client. Only the SDK in use is imported."""

import os
from base64 import b64encode
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import parse_qsl, unquote, urlsplit

from pydantic_ai.models import Model as Client

from voxtrail._errors import VoxtrailError

_KEY_VARIABLES = {
    "openai": ("OPENAI_API_KEY",),
    "anthropic": ("ANTHROPIC_API_KEY",),
    "google": ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
}
_LOOPBACK = ("localhost", "127.0.0.1", "::1")
#: A compatible server gets another provider's key only if it is that provider's, or on this machine.
_KEY_BY_HOST = {
    "openrouter.ai": "OPENROUTER_API_KEY",
    **dict.fromkeys(("api.openai.com", *_LOOPBACK), "OPENAI_API_KEY"),
}
_NO_KEY = "no-key-was-set"


@dataclass(frozen=True)
class Connection:
    client: Client
    #: Where the key is looked for, for advice.
    key_variable: str
    secrets: tuple[str, ...] = field(repr=False)


def connect(provider: str, model_name: str, base_url: str | None) -> Connection:
    if provider == "compatible" and not (base_url := base_url or os.environ.get("OPENAI_BASE_URL")):
        raise VoxtrailError("A compatible: model needs its server: add --base-url, such as http://localhost:8000/v1.")
    host, url_secrets = _inspect(base_url) if base_url else ("", [])
    variables = key_variables(provider, host)
    variable = next((name for name in variables if os.environ.get(name, "").strip()), variables[0])
    key = os.environ.get(variable, "").strip()
    if not key and not base_url:
        raise VoxtrailError(f"{provider}: models need a key. Set {' or '.join(variables)}.")
    if not (key.isascii() and key.isprintable()):
        raise VoxtrailError(f"{variable} holds a line break or another character that no key has.")
    options: dict[str, Any] = {"api_key": key or _NO_KEY, "base_url": base_url}
    if host in _LOOPBACK:
        import httpx2

        # Images meant for this machine must not leave it through a proxy.
        options["http_client"] = httpx2.AsyncClient(trust_env=False, timeout=None)
    return Connection(_client(provider, model_name, options), variable, (key, *url_secrets))


def key_variables(provider: str, host: str) -> tuple[str, ...]:
    """The first that is set holds the key."""
    return _KEY_VARIABLES.get(provider) or tuple(filter(None, ("VOXTRAIL_API_KEY", _KEY_BY_HOST.get(host))))


def _inspect(base_url: str) -> tuple[str, list[str]]:
    """The host, and the parts of the URL that may be secret."""
    try:
        url = urlsplit(base_url)
        is_valid = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise VoxtrailError("The base URL must look like http://localhost:8000/v1, with http:// or https://.")
    if url.path.rstrip("/").endswith("/chat/completions"):
        raise VoxtrailError("Leave /chat/completions off the base URL.")
    secrets = [value for _, value in parse_qsl(url.query) if len(value) > 7]
    if url.username or url.password:
        user, password = unquote(url.username or ""), unquote(url.password or "")
        secrets += [password or user, b64encode(f"{user}:{password}".encode()).decode()]
    return url.hostname or "", secrets


def _client(provider: str, model_name: str, options: dict[str, Any]) -> Client:
    if provider == "anthropic":
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        return AnthropicModel(model_name, provider=AnthropicProvider(**options))
    if provider == "google":
        from pydantic_ai.models.google import GoogleModel
        from pydantic_ai.providers.google import GoogleProvider

        return GoogleModel(model_name, provider=GoogleProvider(**options))

    from pydantic_ai.models.openai import OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    from voxtrail._backends.compatible import CompatibleClient

    if provider == "openai":
        return OpenAIResponsesModel(model_name, provider=OpenAIProvider(**options))
    return CompatibleClient(model_name, OpenAIProvider(**options))
