"""The client of bloomsmith, a Bloom filter service. `bloomsmith.aio` is the same under asyncio.

client = bloomsmith.connect("127.0.0.1:50051")
seen = client.create("seen", capacity=1_000_000, fp_rate=0.001)
seen.add("alice") is bloomsmith.Added.NEW
"alice" in seen
"""

from . import aio
from ._blocking import Client, Filter, connect
from ._errors import (
    Error,
    ErrorKind,
    FilterExistsError,
    FilterNotFoundError,
    TimedOutError,
    UnavailableError,
)
from ._types import (
    Added,
    BaseInfo,
    BulkSummary,
    ClusterStatus,
    Consistency,
    Created,
    CreateOptions,
    FileFormat,
    FilterInfo,
    Found,
    Funnel,
    ImportFormat,
    Key,
    KeyType,
    LayerInfo,
    MergeOptions,
    MergeReport,
    Policy,
    PolicyOptions,
    ReplicaState,
    ReplicaStatus,
    Scheme,
    Settings,
    Spec,
    SpecOptions,
    TemplateInfo,
    UpdateOptions,
    WhenFull,
)

__all__ = [
    "Added",
    "BaseInfo",
    "BulkSummary",
    "Client",
    "ClusterStatus",
    "Consistency",
    "CreateOptions",
    "Created",
    "Error",
    "ErrorKind",
    "FileFormat",
    "Filter",
    "FilterExistsError",
    "FilterInfo",
    "FilterNotFoundError",
    "Found",
    "Funnel",
    "ImportFormat",
    "Key",
    "KeyType",
    "LayerInfo",
    "MergeOptions",
    "MergeReport",
    "Policy",
    "PolicyOptions",
    "ReplicaState",
    "ReplicaStatus",
    "Scheme",
    "Settings",
    "Spec",
    "SpecOptions",
    "TemplateInfo",
    "TimedOutError",
    "UnavailableError",
    "UpdateOptions",
    "WhenFull",
    "aio",
    "connect",
]
