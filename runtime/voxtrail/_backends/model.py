"""A backend with its name and profile, behind the one retry loop."""

import random
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace

from voxtrail._backends.profiles import Profile
from voxtrail._backends.redaction import redact
from voxtrail._logging import get_logger
from voxtrail.backends import Backend, Call, ProviderError, Reply, Request, Usage

_LONGEST_BACKOFF_S = 60
_LONGEST_RETRY_AFTER_S = 600

log = get_logger(__name__)


class Stopped(Exception):
    """The caller asked to stop while a request was waiting to be sent."""


class NothingLeft(Exception):
    """A script has no more lines."""


@dataclass(frozen=True)
class Model:
    """Safe to share between threads. `dataclasses.replace` gives a copy with another hook."""

    backend: Backend
    #: For the log: holds no key and no path.
    name: str
    profile: Profile = field(default_factory=Profile)
    #: Called before every attempt; a shared rate limit waits in it.
    before_request: Callable[[], object] | None = None

    def reply(
        self,
        request: Request,
        *,
        stopped: Callable[[], bool] = lambda: False,
        on_retry: Callable[[str], None] = lambda _: None,
    ) -> Reply:
        """Raises `ProviderError`, with a message fit to be logged, once retrying is of no use."""
        attempt = 0
        while True:
            if self.before_request:
                self.before_request()
            if stopped():
                raise Stopped
            try:
                return self._priced(self._attempt(request))
            except ProviderError as error:
                reason = redact(str(error))
                pause_s = self._pause_s(error, attempt)
                if error.retry and pause_s > _LONGEST_RETRY_AFTER_S:
                    raise ProviderError(f"{reason} (the provider asks for a wait of {pause_s:.0f} s)") from None
                if not error.retry or attempt == self.profile.retries:
                    raise ProviderError(f"{reason} (tried {attempt + 1} times)" if attempt else reason) from None
            log.warning("retrying", model=self.name, reason=reason, after_s=round(pause_s, 1))
            on_retry(reason)
            _wait(pause_s, stopped)
            attempt += 1

    def _attempt(self, request: Request) -> Reply:
        try:
            reply = self.backend.reply(request)
        except (ProviderError, NothingLeft):
            raise
        except Exception as error:
            log.debug("backend raised", exc_info=True)
            raise ProviderError(f"The backend raised {type(error).__name__}: {error}") from error
        _check_reply(reply)
        return reply

    def _pause_s(self, error: ProviderError, attempt: int) -> float:
        # Jitter keeps the workers of a benchmark from all coming back at once.
        backoff_s = min(self.profile.backoff_s * 2.0**attempt, _LONGEST_BACKOFF_S) * random.uniform(0.75, 1.25)
        return max(backoff_s, error.retry_after_s or 0)

    def _priced(self, reply: Reply) -> Reply:
        input_price, output_price, usage = self.profile.input_price, self.profile.output_price, reply.usage
        # A reply whose tokens were not counted has an unknown cost, not none.
        if (input_price is None and output_price is None) or not usage.input_tokens + usage.output_tokens:
            return reply
        cost_usd = (usage.input_tokens * (input_price or 0) + usage.output_tokens * (output_price or 0)) / 1e6
        return replace(reply, usage=usage.model_copy(update={"cost_usd": cost_usd}))


def as_model(backend: Backend) -> Model:
    return backend if isinstance(backend, Model) else Model(backend, type(backend).__name__)


def _check_reply(reply: Reply) -> None:
    """Nothing enforces a dataclass's annotations, and a wrong type would otherwise fail far from its cause."""
    _check_type("reply", reply, Reply)
    _check_type("Reply.text", reply.text or "", str)
    _check_type("Reply.reasoning", reply.reasoning or "", str)
    _check_type("Reply.usage", reply.usage, Usage)
    _check_type("Reply.calls", reply.calls, tuple, list)
    for call in reply.calls:
        _check_type("call", call, Call)
        _check_type("Call.name", call.name, str)
        _check_type("Call.id", call.id or "", str)


def _check_type(name: str, value: object, *kinds: type) -> None:
    if not isinstance(value, kinds):
        raise ProviderError(f"The backend's {name} must be of type {kinds[0].__name__}, not {type(value).__name__}.")


def _wait(seconds: float, stopped: Callable[[], bool]) -> None:
    until = time.monotonic() + seconds
    while (left := until - time.monotonic()) > 0 and not stopped():
        time.sleep(min(left, 0.1))
