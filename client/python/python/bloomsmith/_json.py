"""Settings, requests and replies, in the JSON of the native module."""

import dataclasses
import json
import operator
import os
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta, timezone
from typing import Any, TypeVar

from ._types import (
    BaseInfo,
    ClusterStatus,
    CreateOptions,
    FilterInfo,
    LayerInfo,
    Policy,
    PolicyOptions,
    ReplicaStatus,
    Settings,
    Spec,
    SpecOptions,
    TemplateInfo,
)

T = TypeVar("T")

UTC = timezone.utc  # noqa: UP017 (Python 3.10 has no datetime.UTC)
TIME_KEYWORDS = {"timeout", "window", "ttl", "idle_ttl"}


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
    """The fields for `given`, which may only have the keys of the TypedDict `allowed`."""
    for name in given:
        if name not in allowed.__annotations__:
            raise TypeError(f"unexpected keyword argument {name!r}")
    return {f"{name}_seconds" if name in TIME_KEYWORDS else name: given[name] for name in given}


def encode_settings(server: str | Iterable[str] | None, settings: Settings) -> str:
    fields = keywords(settings, Settings)
    if server is not None and not isinstance(server, str):
        server = ",".join(server)
    return encode(server=server, **fields)


def spec_and_policy(options: CreateOptions) -> dict[str, object]:
    spec = dict(options)
    policy = {name: spec.pop(name) for name in PolicyOptions.__annotations__ if name in spec}
    return {"spec": _spec_fields(spec), "policy": keywords(policy, PolicyOptions)}


def whole(count: object) -> object:
    """Lets a capacity be written as 1e6."""
    return int(count) if isinstance(count, float) and count.is_integer() else count


def _spec_fields(spec: Mapping[str, object]) -> dict[str, object]:
    fields = keywords(spec, SpecOptions)
    fields["capacity"] = whole(fields.get("capacity"))
    if fields.get("seed") is not None:
        fields["seed"] = str(fields["seed"])
    return fields


def record(kind: type[T], reply: Mapping[str, Any], **converted: object) -> T:
    """The dataclass `kind`, with each field from `converted` or else from `reply`."""
    values = {**reply, **converted}
    fields = dataclasses.fields(kind)  # type: ignore[arg-type]
    return kind(**{field.name: values.get(field.name) for field in fields})


def _duration(seconds: float | None) -> timedelta | None:
    return None if seconds is None else timedelta(seconds=seconds)


def _time(seconds: float | None) -> datetime | None:
    return None if seconds is None else datetime.fromtimestamp(seconds, UTC)


def _spec(reply: Mapping[str, Any]) -> Spec:
    return record(Spec, reply, window=_duration(reply["window_seconds"]), seed=int(reply["seed"]))


def _policy(reply: Mapping[str, Any]) -> Policy:
    ttl, idle_ttl = _duration(reply["ttl_seconds"]), _duration(reply["idle_ttl_seconds"])
    return record(Policy, reply, ttl=ttl, idle_ttl=idle_ttl)


def _base(reply: Mapping[str, Any]) -> BaseInfo:
    return record(BaseInfo, reply, window=_duration(reply["window_seconds"]))


def filter_info(reply: Mapping[str, Any]) -> FilterInfo:
    spec, policy = _spec(reply["spec"]), _policy(reply["policy"])
    times = {name: _time(reply[name]) for name in ("created_at", "written_at", "expires_at")}
    layers = tuple(record(LayerInfo, layer) for layer in reply["layers"])
    bases = tuple(map(_base, reply["bases"]))
    return record(FilterInfo, reply, spec=spec, policy=policy, layers=layers, bases=bases, **times)


def template_info(reply: Mapping[str, Any]) -> TemplateInfo:
    return record(TemplateInfo, reply, spec=_spec(reply["spec"]), policy=_policy(reply["policy"]))


def cluster_status(reply: Mapping[str, Any]) -> ClusterStatus:
    replicas = tuple(
        record(ReplicaStatus, replica, warnings=tuple(replica["warnings"]))
        for replica in reply["replicas"]
    )
    return record(ClusterStatus, reply, replicas=replicas)
