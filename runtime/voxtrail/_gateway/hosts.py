"""Host names, as the server and its client compare them."""

from urllib.parse import urlsplit

LOOPBACK_NAMES = frozenset({"localhost", "127.0.0.1", "::1"})


def host_name(address: str) -> str | None:
    """The name in `name`, `name:port` or `scheme://name:port`, in lower case."""
    try:
        return urlsplit(address if "://" in address else f"//{address}").hostname
    except ValueError:
        return None
