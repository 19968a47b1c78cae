package iggy

import (
	"errors"
	"fmt"
	"time"
)

// Error is a failure that can be shown to a caller: a stable Code and a sentence on what to do.
type Error struct {
	Code   Code
	Detail string
	Status Status       // what the server answered, or 0
	Fields []FieldError // which parts of the request are at fault
	Cause  error        // for logs only: it may hold addresses
	// RetryAfter, if set, is how long a repeat would fail as well.
	RetryAfter time.Duration
}

// FieldError blames one field, query parameter or header of a request.
type FieldError struct{ Field, Message string }

// Errorf returns an Error with a formatted detail.
func Errorf(code Code, format string, args ...any) *Error {
	return &Error{Code: code, Detail: fmt.Sprintf(format, args...)}
}

// Invalid returns an Error that blames one field. The message continues a sentence that starts with the field's name.
func Invalid(code Code, field, format string, args ...any) *Error {
	message := fmt.Sprintf(format, args...)
	return &Error{Code: code, Detail: field + " " + message + ".", Fields: []FieldError{{field, message}}}
}

// Because records the underlying cause and returns e.
func (e *Error) Because(cause error) *Error {
	e.Cause = cause
	return e
}

func (e *Error) Error() string {
	if e.Cause != nil {
		return fmt.Sprintf("%s: %s (%v)", e.Code, e.Detail, e.Cause)
	}
	return string(e.Code) + ": " + e.Detail
}

func (e *Error) Unwrap() error { return e.Cause }

// CodeOf returns the Code of err: Internal for an error of another type, and "" for nil.
func CodeOf(err error) Code {
	if err == nil {
		return ""
	}
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Code
	}
	return Internal
}

// StatusOf returns the server status behind err, or 0.
func StatusOf(err error) Status {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.Status
	}
	return 0
}

// RetryAfter returns that of err, or 0.
func RetryAfter(err error) time.Duration {
	if e, ok := errors.AsType[*Error](err); ok {
		return e.RetryAfter
	}
	return 0
}

// InDoubt reports whether a write that failed with err may have been applied all the same.
func InDoubt(err error) bool {
	switch CodeOf(err) {
	case BackendError, BackendTimeout, OutcomeUnknown, PartiallyStored, Internal:
		return true
	default:
		return false
	}
}

// Unseen reports whether a lookup has failed because the thing is not there, or not for this caller to see.
func Unseen(err error) bool {
	switch CodeOf(err) {
	case Forbidden, NotFound, StreamNotFound, TopicNotFound, PartitionNotFound, GroupNotFound, QueueNotFound:
		return true
	default:
		return false
	}
}

// Transient reports whether err says nothing about the request itself, so that a read may work when repeated.
func Transient(err error) bool {
	switch CodeOf(err) {
	case BackendUnavailable, BackendUnsupported, ProviderUnavailable, Overloaded, ShuttingDown, RateLimited, LoginThrottled, TooManyStreams:
		return true
	default:
		return InDoubt(err)
	}
}
