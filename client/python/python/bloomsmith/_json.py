"""Settings, requests and replies, in the JSON of the native module."""

import dataclasses
import json
import operator
import os
from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import Any, TypeVar

from ._types import (
    ClusterStatus,
    FilterInfo,
    LayerInfo,
    ReplicaStatus,
    Settings,
    Spec,
    SpecOptions,
)

T = TypeVar("T")


def encode(**fields: object) -> str:
    return json.dumps(fields, default=_plain_value, allow_nan=False)


def _plain_value(value: Any) -> object:
    if isinstance(value, os.PathLike):
        return os.fsdecode(value)
    if isinstance(value, timedelta):
        return value.total_seconds()
    if hasattr(type(value), "__index__"):
        return operator.index(value)
    raise TypeError(f"an argument is of the wrong type, {type(value).__name__}")


def keywords(given: Mapping[str, object], allowed: type) -> dict[str, object]:
    """A copy of `given`, which may only have the keys of the TypedDict `allowed`."""
    for name in given:
        if name not in allowed.__annotations__:
            raise TypeError(f"unexpected keyword argument {name!r}")
    return dict(given)


def encode_settings(server: str | Iterable[str] | None, settings: Settings) -> str:
    fields = keywords(settings, Settings)
    fields["timeout_seconds"] = fields.pop("timeout", None)
    if server is not None and not isinstance(server, str):
        server = ",".join(server)
    return encode(server=server, **fields)


def spec_fields(spec: SpecOptions) -> dict[str, object]:
    fields = keywords(spec, SpecOptions)
    fields["window_seconds"] = fields.pop("window", None)
    capacity = fields.get("capacity")
    if isinstance(capacity, float) and capacity.is_integer():
        fields["capacity"] = int(capacity)
    if fields.get("seed") is not None:
        fields["seed"] = str(fields["seed"])
    return fields


def record(kind: type[T], reply: Mapping[str, Any], **converted: object) -> T:
    """The dataclass `kind`, with each field from `converted` or else from `reply`."""
    values = {**reply, **converted}
    fields = dataclasses.fields(kind)  # type: ignore[arg-type]
    return kind(**{field.name: values.get(field.name) for field in fields})


def filter_info(reply: Mapping[str, Any]) -> FilterInfo:
    seconds = reply["spec"]["window_seconds"]
    window = None if seconds is None else timedelta(seconds=seconds)
    spec = record(Spec, reply["spec"], window=window, seed=int(reply["spec"]["seed"]))
    layers = tuple(record(LayerInfo, layer) for layer in reply["layers"])
    return record(FilterInfo, reply, spec=spec, layers=layers)


def cluster_status(reply: Mapping[str, Any]) -> ClusterStatus:
    replicas = tuple(
        record(ReplicaStatus, replica, warnings=tuple(replica["warnings"]))
        for replica in reply["replicas"]
    )
    return record(ClusterStatus, reply, replicas=replicas)
