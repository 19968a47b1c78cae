package translate

import (
	"errors"
	"net/http"
	"strings"

	"iggy-gateway/internal/iggy"
)

// ProblemMediaType is the content type of every error.
const ProblemMediaType = "application/problem+json"

// Problem is an error, in the form of RFC 9457.
type Problem struct {
	// The HTTP status.
	Status int32 `json:"status" format:"int32" example:"404"`
	// The status in words.
	Title string `json:"title" example:"Not Found"`
	// What went wrong and what to do about it. The wording may change.
	Detail string `json:"detail" example:"Stream \"shop\" has no topic \"orders\". Check the name, or create the topic."`
	// The stable name of the failure, for programs to act on.
	Code string `json:"code" example:"topic_not_found"`
	// Finds the request in the gateway's log.
	RequestID string `json:"request_id" example:"5f0c9a3e7b1d4c28"`
	// The status that Iggy answered.
	IggyCode uint32 `json:"iggy_code,omitempty,omitzero" example:"2010"`
	// The fields or parameters at fault.
	Errors []FieldError `json:"errors,omitempty"`
	// After a send that passed validation, or a queue's lease_lost: what became of each message, in order.
	Results []SendResult `json:"results,omitempty"`
	// After an upload: how many messages were stored.
	Count *int64 `json:"count,omitempty" example:"5000"`
	// After an upload: the first line, counted from 1, that is not known to be stored.
	ResumeFromLine int64 `json:"resume_from_line,omitempty,omitzero" example:"5001"`
	// After an upload: the lines from resume_from_line to this one may have been stored.
	UnknownThroughLine int64 `json:"unknown_through_line,omitempty,omitzero" example:"6000"`
	// After an upload: its partition, to pass when resuming.
	PartitionID *uint32 `json:"partition_id,omitempty" example:"0"`
} // @name Problem

// FieldError blames one part of a request.
type FieldError struct {
	Field   string `json:"field" example:"messages[2].payload_base64"`
	Message string `json:"message" example:"is not base64"`
} // @name FieldError

// Statuses gives each code its HTTP status.
var Statuses = func() map[iggy.Code]int {
	byCode := map[iggy.Code]int{}
	for status, codes := range map[int][]iggy.Code{
		http.StatusBadRequest: {
			iggy.MalformedJSON, iggy.MalformedBody, iggy.UnknownParameter, iggy.InvalidParameter, iggy.InvalidIdentifier, iggy.InvalidFilter,
			iggy.InvalidCursor, iggy.ForeignCursor, iggy.OutdatedCursor, iggy.InvalidReceipt, iggy.ForeignReceipt, iggy.OutdatedReceipt,
		},
		http.StatusUnauthorized: {iggy.Unauthenticated, iggy.InvalidCredentials, iggy.InvalidToken, iggy.TokenExpired, iggy.InvalidSignature},
		http.StatusForbidden:    {iggy.Forbidden, iggy.OutOfScope, iggy.OriginNotAllowed, iggy.UnknownPeer},
		http.StatusNotFound: {
			iggy.RouteNotFound, iggy.StreamNotFound, iggy.TopicNotFound, iggy.PartitionNotFound, iggy.GroupNotFound,
			iggy.QueueNotFound, iggy.MemberNotFound, iggy.UserNotFound, iggy.TokenNotFound, iggy.ClientNotFound,
			iggy.HookNotFound, iggy.SchemaNotFound, iggy.NotFound,
		},
		http.StatusMethodNotAllowed: {iggy.MethodNotAllowed},
		http.StatusRequestTimeout:   {iggy.BodyTimeout},
		http.StatusConflict: {
			iggy.StreamExists, iggy.TopicExists, iggy.GroupExists, iggy.QueueExists, iggy.UserExists, iggy.TokenExists, iggy.NoPartitions,
			iggy.WouldDeleteData, iggy.LeaseLost, iggy.WrongReplica, iggy.GroupActive, iggy.RootProtected, iggy.ServerLimit,
			iggy.BelongsToQueue, iggy.QueueIsPushed, iggy.Conflict,
		},
		http.StatusRequestEntityTooLarge: {iggy.BodyTooLarge, iggy.MessageTooLarge, iggy.TooManyMessages},
		http.StatusUnsupportedMediaType:  {iggy.UnsupportedEncoding, iggy.UnsupportedMedia},
		http.StatusUnprocessableEntity: {
			iggy.UnknownField, iggy.InvalidField, iggy.InvalidName, iggy.InvalidMessage, iggy.InvalidOffset,
			iggy.InvalidOption, iggy.WrongPassword, iggy.KeyReused, iggy.TooManyPartitions, iggy.SearchTooLarge, iggy.SchemaViolation,
		},
		http.StatusFailedDependency:    {iggy.EarlierSendFailed},
		http.StatusUpgradeRequired:     {iggy.UpgradeRequired},
		http.StatusTooManyRequests:     {iggy.RateLimited, iggy.LoginThrottled, iggy.TooManyMembers, iggy.TooManyStreams},
		http.StatusInternalServerError: {iggy.Internal},
		http.StatusNotImplemented:      {iggy.NotSupported},
		http.StatusBadGateway:          {iggy.BackendError, iggy.OutcomeUnknown, iggy.PartiallyStored},
		http.StatusServiceUnavailable:  {iggy.BackendUnavailable, iggy.BackendUnsupported, iggy.ProviderUnavailable, iggy.Overloaded, iggy.ShuttingDown},
		http.StatusGatewayTimeout:      {iggy.BackendTimeout},
	} {
		for _, code := range codes {
			byCode[code] = status
		}
	}
	return byCode
}()

// NewProblem describes an error to a caller. One that is not an *iggy.Error reveals nothing.
func NewProblem(err error, requestID string) *Problem {
	e, ok := errors.AsType[*iggy.Error](err)
	if !ok {
		e = iggy.Errorf(iggy.Internal, "The gateway failed. Its log has the cause under this request_id; please report it.")
	}
	status := Statuses[e.Code]
	return &Problem{
		Status: int32(status), Title: http.StatusText(status), Detail: strings.ToValidUTF8(e.Detail, "?"),
		Code: string(e.Code), RequestID: requestID, IggyCode: uint32(e.Status),
		Errors: mapped(e.Fields, func(f *iggy.FieldError) FieldError {
			return FieldError{strings.ToValidUTF8(f.Field, "?"), strings.ToValidUTF8(f.Message, "?")}
		}),
	}
}
