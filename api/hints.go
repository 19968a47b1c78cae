package api

import (
	"errors"

	"iggy-gateway/internal/backend"
	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/queue"
	"iggy-gateway/internal/service"
	"iggy-gateway/translate"
)

// The core's errors state a fact. What to do about it often names a route, and is added here.

// hints follow every error with their code.
var hints = map[iggy.Code]string{
	iggy.StreamNotFound: "GET /streams lists them, and POST /streams creates one.",
	iggy.NoPartitions:   "Add one with PUT on its /partitions.",
	iggy.MemberNotFound: "Create another with POST on the group's /members.",
	iggy.GroupActive:    `With manage_topic, "force": true goes through those that this gateway runs.`,
	iggy.UserNotFound:   "GET /users lists them.",
	iggy.TokenNotFound:  "GET /personal-access-tokens lists yours.",
	iggy.ClientNotFound: "GET /clients lists them.",
	iggy.TokenExpired:   "Get a new one where it came from: POST /tokens, or the identity provider.",
}

// forOutsiders replaces the details that are meant for an operator, and may name addresses, versions and flags. The log has those.
var forOutsiders = map[iggy.Code]string{
	iggy.BackendUnavailable: "The service is unavailable. Nothing was written; retry shortly.",
	iggy.BackendUnsupported: "The service is unavailable. Nothing was written; retry later.",
	iggy.Overloaded:         "The service is overloaded. Nothing was written; retry shortly.",
	iggy.BackendError:       "The service failed. If this was a write, it may or may not have been applied.",
	iggy.TooManyStreams:     "Too many event streams and waiting reads are open. Close some, or retry shortly.",
	iggy.TooManyMembers:     "The service has too many workers. Retry shortly.",
}

// errExplained is the cause of an error whose detail a peer has worded already.
var errExplained = errors.New("a peer has answered so")

// hintFor returns the hint for an error, or nothing.
func hintFor(err error) string {
	if companion, is := errors.AsType[*service.CompanionError](err); is {
		return "To delete the queue, use DELETE " + translate.QueuePath(companion.Queue) + "."
	}
	switch {
	case errors.Is(err, backend.ErrExpiringToken):
		return "Or mint a scoped token with POST /tokens."
	case errors.Is(err, backend.ErrResizeByUpdate):
		return "Use PUT on the topic's /partitions."
	case errors.Is(err, queue.ErrWorkerRights):
		return `An administrator grants them all with POST {"user": …} on the queue's /grant.`
	case errors.Is(err, queue.ErrNoDeadLetterTopic):
		return `An administrator makes a new one, and grants it, with POST {"user": …} on the queue's /grant.`
	default:
		return hints[iggy.CodeOf(err)]
	}
}

// problem notes a failure for the log and the metrics, and describes it for the caller.
func (c *call) problem(err error) *translate.Problem {
	return c.explain(c.Problem(err), err)
}

// explain words the problem of an error for this caller.
func (c *call) explain(problem *translate.Problem, err error) *translate.Problem {
	if errors.Is(err, errExplained) {
		return problem
	}
	if plain, found := forOutsiders[iggy.CodeOf(err)]; found && c.outsider {
		problem.Detail, problem.IggyCode = plain, 0
		return problem
	}
	if hint := hintFor(err); hint != "" {
		problem.Detail += " " + hint
	}
	return problem
}
