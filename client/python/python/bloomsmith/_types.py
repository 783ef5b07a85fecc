"""The values that calls take and give."""

import enum
import os
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Literal, NoReturn, SupportsIndex, TypeAlias, TypedDict

KeyPart: TypeAlias = str | bytes | bytearray | memoryview | SupportsIndex
Key: TypeAlias = KeyPart | tuple[KeyPart, ...]
FilePath: TypeAlias = str | os.PathLike[str]
# The names, the prefix and `allow_missing` of a search.
Selection: TypeAlias = tuple[list[str] | None, str | None, bool]

Consistency = Literal["majority", "local"]
FileFormat = Literal["native", "guava"]
Funnel = Literal["bytes", "utf8", "utf16", "int", "long"]
ImportFormat = Literal["native", "guava", "redisbloom", "spark"]
KeyType = Literal["bytes", "int64"]
ReplicaState = Literal["ready", "degraded", "joining", "leaving", "outside", "unreachable"]
Scheme = Literal["native", "guava", "guava-mitz32"]
WhenFull = Literal["grow", "degrade"]


class Added(enum.Enum):
    """What an add found. It has no truth value, since each use must decide about UNKNOWN."""

    NEW = "new"
    """The key was certainly not there."""
    SEEN = "seen"
    """The key had been added before, or is a false positive."""
    UNKNOWN = "unknown"
    """A reply was lost, so this add's own first try may have put the key there."""

    def __bool__(self) -> NoReturn:
        raise TypeError("an Added has three values: write `is Added.NEW` or `is not Added.SEEN`")


# Indexed by the native module's codes.
ADD_ANSWERS = (Added.SEEN, Added.NEW, Added.UNKNOWN)
QUERY_ANSWERS = (False, True)


class Settings(TypedDict, total=False):
    """The keywords of `connect`. One that is left out or None comes from its variable, if any."""

    consistency: Consistency | None
    timeout: float | timedelta | None
    """How long a call waits for a silent server. A number is seconds."""
    retries: int | None
    tls: bool | None
    """Use TLS, with the system's authorities unless a CA is given."""
    tls_ca: FilePath | None
    tls_ca_pem: str | None
    tls_server_name: str | None
    token: str | None
    token_file: FilePath | None
    allow_plaintext: bool | None
    """Let a token go without TLS to an address other than loopback."""


class SpecOptions(TypedDict, total=False):
    """The keywords for the fields of `Spec`. Give capacity, or else bits."""

    capacity: int | None
    fp_rate: float | None
    bits: int | None
    hashes: int | None
    when_full: WhenFull | None
    window: float | timedelta | None
    key_type: KeyType | None
    seed: int | None
    scheme: Scheme | None
    funnel: Funnel | None


class PolicyOptions(TypedDict, total=False):
    """The keywords for the fields of `Policy`. A time that is a number is seconds."""

    ttl: float | timedelta | None
    idle_ttl: float | timedelta | None
    max_bytes: int | None
    protect: bool


class CreateOptions(SpecOptions, PolicyOptions, total=False):
    """The keywords of `create` and `set_template`."""


class UpdateOptions(PolicyOptions, total=False):
    """The keywords of `update`. What is left out stays. None removes a time or the cap."""

    when_full: WhenFull


class MergeOptions(TypedDict, total=False):
    """The keywords of `merge`, and but for `dry_run` of `follow`."""

    dry_run: bool
    """Change nothing, and give the report or the error that the merge would."""
    force: bool
    """Merge even if the target ends above twice its rate."""
    stack: bool
    """Take any source with the same type of key. Where an OR will not do, it becomes a base."""
    peer: str | None
    """The HOST:PORT from which the target's server pulls the source, with the settings below."""
    peer_tls: bool | None
    peer_tls_ca: FilePath | None
    peer_tls_ca_pem: str | None
    peer_tls_server_name: str | None
    peer_token: str | None
    peer_token_file: FilePath | None


@dataclass(frozen=True)
class Spec:
    """What a filter is. What does not apply to it is None."""

    capacity: int | None
    """How many distinct keys it is sized for. With a window, the keys of one window."""
    fp_rate: float | None
    """The highest acceptable false-positive rate."""
    bits: int | None
    hashes: int | None
    when_full: WhenFull | None
    window: timedelta | None
    """How long a key is kept after its latest add."""
    key_type: KeyType | None
    seed: int
    scheme: Scheme | None
    funnel: Funnel | None


@dataclass(frozen=True)
class Policy:
    """The rules that a filter lives by. What is not set is None."""

    ttl: timedelta | None
    """The filter is deleted this long after it was created, or after this was last set."""
    idle_ttl: timedelta | None
    """The filter is deleted this long after its latest add, merge or clear."""
    max_bytes: int | None
    """Growth past this much memory is refused, with the kind `over_cap`."""
    protect: bool
    """To clear, delete or replace it is refused, with the kind `protected`. It still expires."""


@dataclass(frozen=True)
class TemplateInfo:
    """What the names under a prefix become on their first add."""

    prefix: str
    spec: Spec
    policy: Policy
    max_filters: int | None
    max_total_bytes: int | None
    filter_count: int | None
    """The filters that it covers. None for a token that may not read them all."""
    total_bytes: int | None
    """The memory that they take and reserve."""


@dataclass(frozen=True)
class LayerInfo:
    """One bit array of a filter."""

    bits: int
    hashes: int
    set_bits: int


@dataclass(frozen=True)
class BaseInfo:
    """Bits that came from another filter, and keep that filter's hash and sizes."""

    scheme: str
    """How keys become its bits, such as `native`, `redisbloom` or `spark-v2`."""
    source_uid: str | None
    """The uid of the filter that it came from. None if it came from a file."""
    window: timedelta | None
    size_bytes: int
    estimated_count: int
    estimated_fp_rate: float


@dataclass(frozen=True)
class FilterInfo:
    """A filter and how full it is."""

    name: str
    uid: str
    """Identifies the filter's bits. A rename keeps it, and a clear replaces it."""
    spec: Spec
    policy: Policy
    created_at: datetime | None
    """In UTC, as are the other times. None if a release made it that did not record that."""
    written_at: datetime | None
    """When it was last added to, merged into or cleared, or else created."""
    expires_at: datetime | None
    """When it will expire, unless an add or an update puts that off."""
    size_bytes: int
    reserved_bytes: int
    """Memory that is kept for it beyond its size: for the slots of a window."""
    estimated_count: int
    estimated_fp_rate: float
    over_capacity: bool
    """The current rate is clearly above the spec's."""
    digest: str | None
    """Set by `info(with_digest=True)`. Filters with equal digests hold the same bits."""
    part_count: int
    """How many shards it is spread over, or 1. Its layers and bases are listed part by part."""
    layers: tuple[LayerInfo, ...]
    bases: tuple[BaseInfo, ...]
    """What has been stacked on it or imported. Its size, count and rate include these."""
    damage: str | None
    """Why the filter may have lost keys. Only `list` describes such a filter."""


@dataclass(frozen=True)
class Created:
    """What `Filter.create` did."""

    info: FilterInfo
    is_new: bool
    """False if it was already there, which after a retry may be the work of the first try."""


@dataclass(frozen=True)
class BulkSummary:
    """What `bulk_add` did."""

    key_count: int
    new_count: int
    uncertain: bool
    """Some batch had to be sent again, so `new_count` may be too low."""
    over_capacity: float | None
    """The latest false-positive rate that was clearly above the spec's."""


@dataclass(frozen=True)
class MergeReport:
    """The target after a merge, or in a dry run what it would be."""

    added_bits: int
    estimated_count: int
    estimated_fp_rate: float
    over_capacity: bool
    base_count: int


@dataclass(frozen=True)
class FollowStatus:
    """How `follow` is doing."""

    lag: float | None
    """The target has every key that the source acknowledged more than so many seconds ago.

    None until it has first caught up.
    """
    estimated_fp_rate: float | None
    """The target's rate as of then."""
    problem: str | None
    """Why it is not keeping up, if it knows. It goes on trying."""


@dataclass(frozen=True)
class Found:
    """What `search_all` found. Names are in order."""

    maybe: list[bool]
    """For each key, False if none of the filters has it."""
    filters: list[list[str]]
    """For each key, the names of the filters that may have it. With `any_only` it is `[]`."""
    missing: list[str]
    """The names that mean no filter."""
    filter_count: int
    """How many filters were asked."""
    estimated_fp_rate: float
    """The chance that a key which none of them has gets "maybe" from some."""


@dataclass(frozen=True)
class ReplicaStatus:
    """One replica, as the called server sees it. What it does not know is None."""

    address: str | None
    shard: int | None
    """The position of its group in `--shards`, from 0. None without that flag."""
    id: str | None
    state: ReplicaState | None
    called: bool
    leader: bool
    lag_seconds: float
    clock_skew_millis: int | None
    problem: str | None
    version: str | None
    memory_bytes: int | None
    memory_reserved_bytes: int | None
    memory_limit_bytes: int | None
    disk_free_bytes: int | None
    warnings: tuple[str, ...]


@dataclass(frozen=True)
class ClusterStatus:
    """What the called server knows of its cluster."""

    cluster_id: str | None
    """None for a single server, and before a cluster has formed."""
    ready: bool
    changing: bool
    """Replicas are joining or leaving."""
    shard_count: int
    """How many groups `--shards` has. 0 without that flag."""
    replicas: tuple[ReplicaStatus, ...]
    filter_count: int
    memory_bytes: int
    memory_reserved_bytes: int
    memory_limit_bytes: int
