"""The exceptions, which the native module raises."""

from typing import Literal

ErrorKind = Literal[
    "filter_not_found",
    "filter_exists",
    "uid_mismatch",
    "invalid_name",
    "invalid_spec",
    "invalid_batch",
    "wrong_key_type",
    "invalid_request",
    "message_too_large",
    "memory_exhausted",
    "incompatible",
    "merge_too_full",
    "peer_not_allowed",
    "peer_failed",
    "invalid_file",
    "storage_failed",
    "unauthenticated",
    "forbidden",
    "invalid_token",
    "tls",
    "data_loss",
    "too_many_filters",
    "over_cap",
    "protected",
    "cluster_state",
    "invalid_address",
    "unavailable",
    "timeout",
    "io",
    "unexpected",
    "closed",
]


class Error(Exception):
    """A call failed."""

    kind: ErrorKind = "unexpected"
    """Why it failed."""
    is_retryable: bool = False
    """The same call may succeed later."""
    is_uncertain: bool = False
    """The call may have changed something. If it was an add, a repeat may call its keys seen."""


class FilterNotFoundError(Error):
    """No filter has that name, or no template that prefix."""

    kind = "filter_not_found"


class FilterExistsError(Error):
    """The name is taken."""

    kind = "filter_exists"


class UnavailableError(Error):
    """No ready server could be reached, or the connection broke."""

    kind = "unavailable"


class TimedOutError(Error):
    """No answer came within the call's deadline or the client's timeout."""

    kind = "timeout"


SUBCLASSES = {subclass.kind: subclass for subclass in Error.__subclasses__()}
