package bloomsmith

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"google.golang.org/genproto/googleapis/rpc/errdetails"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "example.com/bloomsmith/bloomsmithv1"
)

// Kind says why a call failed. Test for one with errors.Is(err, bloomsmith.ErrFilterNotFound).
type Kind string

// Error makes a Kind a target for errors.Is.
func (k Kind) Error() string { return string(k) }

// The kinds of error, which are the same in every language.
const (
	ErrFilterNotFound  Kind = "filter_not_found"  // No such filter or template.
	ErrFilterExists    Kind = "filter_exists"     // The name is taken.
	ErrUIDMismatch     Kind = "uid_mismatch"      // The filter was replaced during the call.
	ErrInvalidName     Kind = "invalid_name"      // Not 1 to 200 printable ASCII characters.
	ErrInvalidSpec     Kind = "invalid_spec"      // A field of the spec or the policy is wrong.
	ErrInvalidBatch    Kind = "invalid_batch"     // A key is too long or does not fit the funnel.
	ErrWrongKeyType    Kind = "wrong_key_type"    // The keys are not of the filter's type.
	ErrInvalidRequest  Kind = "invalid_request"   // Another argument or a setting is wrong.
	ErrMessageTooLarge Kind = "message_too_large" // A batch is over 4 MiB.
	ErrMemoryExhausted Kind = "memory_exhausted"  // The server's memory budget is used up.
	ErrIncompatible    Kind = "incompatible"      // The filters cannot be merged.
	ErrMergeTooFull    Kind = "merge_too_full"    // The union would have over twice the rate.
	ErrPeerNotAllowed  Kind = "peer_not_allowed"  // The server may not dial that peer.
	ErrPeerFailed      Kind = "peer_failed"       // The server could not pull from the peer.
	ErrInvalidFile     Kind = "invalid_file"      // An imported file is damaged.
	ErrStorageFailed   Kind = "storage_failed"    // The server's disk is full or failing.
	ErrUnauthenticated Kind = "unauthenticated"   // The token is missing or unknown.
	ErrForbidden       Kind = "forbidden"         // The token's role or scope forbids the call.
	ErrInvalidToken    Kind = "invalid_token"     // A token is empty, too long or not ASCII.
	ErrTLS             Kind = "tls"               // TLS failed, or a token would go without it.
	ErrDataLoss        Kind = "data_loss"         // The filter may have lost keys.
	ErrTooManyFilters  Kind = "too_many_filters"  // The server is at its limit of filters.
	ErrOverCap         Kind = "over_cap"          // A filter's cap or a template's bound is reached.
	ErrProtected       Kind = "protected"         // It may not be cleared, deleted or replaced.
	ErrClusterState    Kind = "cluster_state"     // The cluster cannot make this change now.
	ErrInvalidAddress  Kind = "invalid_address"   // An address is not HOST:PORT.
	ErrUnavailable     Kind = "unavailable"       // No ready server could be reached.
	ErrTimeout         Kind = "timeout"           // The timeout or the context's deadline passed.
	ErrIO              Kind = "io"                // A CA or token file cannot be read.
	ErrUnexpected      Kind = "unexpected"        // This version does not understand the reply.
	ErrCancelled       Kind = "cancelled"         // The context was cancelled.
	ErrClosed          Kind = "closed"            // The client was closed.
)

// Error is the type of every error that a [Client], a [Filter] or a [Search] returns.
type Error struct {
	Kind Kind
	// Message is for people, in the server's words if it refused the call.
	Message string
	// Uncertain says that some try may have changed something. If it is false, the keys that have
	// no answer were not added.
	Uncertain bool

	cause error
	// isTransient says that another try, here or elsewhere, may succeed.
	isTransient bool
	// lacksShard says that nothing was changed, and that keys of other shards would be served.
	lacksShard bool
}

// Error gives the message.
func (e *Error) Error() string { return e.Message }

// Is reports whether target is the error's [Kind].
func (e *Error) Is(target error) bool { return target == e.Kind }

// Unwrap gives the error of the context, the file or gRPC, if there is one.
func (e *Error) Unwrap() error { return e.cause }

// Retryable reports whether the same call may succeed later with nothing changed.
func (e *Error) Retryable() bool {
	return e.Kind == ErrUnavailable || e.Kind == ErrTimeout || e.Kind == ErrPeerFailed
}

func newError(kind Kind, format string, args ...any) *Error {
	message := fmt.Sprintf(format, args...)
	return &Error{Kind: kind, Message: message, isTransient: kind == ErrUnavailable}
}

// withUncertainty makes a copy, since many calls may fail of one error.
func (e Error) withUncertainty(isUncertain bool) *Error {
	e.Uncertain = isUncertain
	return &e
}

func (e Error) withHint(hint string) *Error {
	e.Message += ". " + hint
	return &e
}

var errClosed = newError(ErrClosed, "the client is closed")

// whyEnded gives the error of a context that is done: the library's reason, or else the caller's.
func whyEnded(ctx context.Context) *Error {
	if reason, ok := context.Cause(ctx).(ownReason); ok {
		return reason.err
	}
	err := newError(ErrCancelled, "the call was cancelled")
	if errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = newError(ErrTimeout, "no answer before the call's deadline")
	}
	err.cause = ctx.Err()
	return err
}

// ownReason is why the library cancelled a context. A bare *Error would not do, since errgroup
// cancels the caller's context with the error of another call.
type ownReason struct{ err *Error }

func (r ownReason) Error() string { return r.err.Message }

// withStop is context.WithCancelCause for [whyEnded].
func withStop(parent context.Context) (context.Context, func(*Error)) {
	ctx, cancel := context.WithCancelCause(parent)
	return ctx, func(reason *Error) { cancel(ownReason{reason}) }
}

// errFinished stops a context whose work is over.
var errFinished = newError(ErrCancelled, "the call has finished")

// kindOfReason maps the server's reasons that do not have the name of their kind.
var kindOfReason = map[string]Kind{
	"DEADLINE_EXCEEDED": ErrTimeout,
	"SHUTTING_DOWN":     ErrUnavailable,
	"BUSY":              ErrUnavailable,
	"NO_MAJORITY":       ErrUnavailable,
	"NO_WRITER":         ErrUnavailable,
	"INTERRUPTED":       ErrUnavailable,
	"NOT_READY":         ErrUnavailable,
}

func fromStatus(replica candidate, cause error) *Error {
	answer := status.Convert(cause)
	info := infoOf(answer)
	reason := strings.TrimPrefix(info.GetReason(), "ERROR_REASON_")
	var err *Error
	switch _, isKnown := pb.ErrorReason_value["ERROR_REASON_"+reason]; {
	case isKnown && reason != "UNSPECIFIED" && reason != "TRANSPORT":
		kind := cmp.Or(kindOfReason[reason], Kind(strings.ToLower(reason)))
		err = newError(kind, "%s", answer.Message())
		err.Uncertain = mayFollowAChange(reason)
		_, err.lacksShard = info.GetMetadata()["missing_shard"]
	default:
		kind := kindOfCode(answer)
		err = newError(kind, "the call to %s failed: %s: %s",
			replica, answer.Code(), answer.Message())
		err.Uncertain = kind == ErrUnavailable || kind == ErrTimeout || kind == ErrUnexpected
	}
	err.cause = cause
	return err
}

// infoOf gives nil for a status that is not the server's.
func infoOf(answer *status.Status) *errdetails.ErrorInfo {
	for _, detail := range answer.Details() {
		if info, ok := detail.(*errdetails.ErrorInfo); ok && info.Domain == "bloomsmith" {
			return info
		}
	}
	return nil
}

func mayFollowAChange(reason string) bool {
	switch reason {
	case "STORAGE_FAILED", "NO_MAJORITY", "INTERRUPTED", "DEADLINE_EXCEEDED":
		return true
	}
	return false
}

func kindOfCode(answer *status.Status) Kind {
	switch answer.Code() {
	case codes.Unavailable, codes.Canceled:
		return ErrUnavailable
	case codes.DeadlineExceeded:
		return ErrTimeout
	case codes.OutOfRange:
		return ErrMessageTooLarge
	case codes.Unauthenticated:
		return ErrUnauthenticated
	case codes.PermissionDenied:
		return ErrForbidden
	}
	// grpc-go has no code for a stream that a proxy cut.
	message := answer.Message()
	if strings.Contains(message, "RST_STREAM") || strings.Contains(message, "without sending") {
		return ErrUnavailable
	}
	return ErrUnexpected
}
