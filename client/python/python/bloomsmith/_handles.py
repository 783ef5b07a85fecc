"""What the clients and the filters of both APIs have that makes no call."""

from __future__ import annotations

from typing import ClassVar, Generic, TypeVar, get_args

from . import _native
from ._types import Consistency
from ._waiting import Waiter

C = TypeVar("C", bound="BaseClient[BaseFilter]")
F = TypeVar("F", bound="BaseFilter")
F_co = TypeVar("F_co", bound="BaseFilter", covariant=True)


class BaseFilter:
    _waiter: ClassVar[Waiter]

    def __init__(self, client: _native.Client, name: str, consistency: Consistency) -> None:
        self._client = client
        self._native = _native.Filter(client, name, consistency)
        self._name = name
        self._consistency = consistency

    def __repr__(self) -> str:
        return f"<bloomsmith filter {self._name!r} at {self._consistency}>"

    @property
    def name(self) -> str:
        """The filter's name."""
        return self._name

    @property
    def consistency(self) -> Consistency:
        """Which replicas take part in this handle's calls."""
        return self._consistency

    @property
    def over_capacity(self) -> float | None:
        """The false-positive rate, if this handle's latest add found it well above the spec's."""
        return self._native.over_capacity()

    def with_consistency(self: F, consistency: Consistency) -> F:
        """A handle whose adds, queries, `info` and exports have another consistency."""
        return type(self)(self._client, self._name, consistency)


class BaseClient(Generic[F_co]):
    _waiter: ClassVar[Waiter]
    _filter_class: type[F_co]

    def __init__(self, native: _native.Client, consistency: Consistency) -> None:
        self._native = native
        self._consistency = consistency

    def __repr__(self) -> str:
        return f"<bloomsmith client at {self._consistency}>"

    @property
    def consistency(self) -> Consistency:
        """Which replicas take part in this client's calls."""
        return self._consistency

    def with_consistency(self: C, consistency: Consistency) -> C:
        """The same client at another consistency. Closing either closes both."""
        if consistency not in get_args(Consistency):
            raise ValueError(f"consistency is {consistency!r}, and must be majority or local")
        return type(self)(self._native, consistency)

    def filter(self, name: str) -> F_co:
        """A handle for the filter of that name. This makes no call, so it need not exist."""
        return self._filter_class(self._native, name, self._consistency)
