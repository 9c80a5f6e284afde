"""All that the routes share."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from voxtrail._agent import Model
from voxtrail._gateway.catalog import StudyCatalog
from voxtrail._gateway.idempotency import IdempotencyKeys
from voxtrail._gateway.registry import EpisodeRegistry


@dataclass(frozen=True)
class Gateway:
    #: The operator's token.
    token: str = field(repr=False)
    studies: StudyCatalog
    episodes: EpisodeRegistry
    #: By the id that clients choose them with.
    models: Mapping[str, Model] = field(default_factory=dict)
    #: Names other than loopback's under which the gateway may be reached.
    allowed_hosts: tuple[str, ...] = ()
    keys: IdempotencyKeys = field(default_factory=IdempotencyKeys)
