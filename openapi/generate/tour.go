package main

import (
	"net/http"
	"slices"
	"strings"

	"github.com/getkin/kin-openapi/openapi3"
)

// The docs page is a tour: whoever tries each operation from the top, with its example, gets a success or has been told why not.

// tourName names the stream, the user and the token that the tour creates, and it changes nothing else.
// The example tags of the requests in package translate have to agree with it.
const tourName = "docs-tour"

// stepExtension orders the operations of a tag on that page.
const stepExtension = "x-step"

// caveatOpening begins what an operation's description says of the docs page.
const caveatOpening = "On the docs page, "

// opening lists, in order, the operations that make what the others of their tag work on.
var opening = []string{
	"createStream", "createTopic", "sendMessages", "sendRawMessage", "uploadLines", "pollMessages", "storeConsumerOffset",
	"createConsumerGroup", "storeGroupOffset", "receiveMessages", "createQueue", "receiveFromQueue", "createUser", "createPersonalAccessToken",
}

// closing lists the operations that delete what other deletions of their tag work on.
var closing = []string{"deleteConsumerGroup", "deleteQueue"}

const (
	endless      = "it cannot be tried: the page shows a reply only once it has ended. Use curl -N."
	needsSocket  = "it cannot be tried: the page opens no WebSocket."
	needsReceipt = "first put in a receipt that receiving has returned."
	needsMember  = "first put in the member that joining has returned."
	needsUser    = "first create the user, under users."
	needsConfig  = "it is not found unless the configuration file defines it."
	spared       = "the example names one that does not exist, so that the operations below keep theirs."
)

var caveats = map[string]string{
	"streamEvents": endless, "streamTopicsEvents": endless,
	"openStreamSocket": needsSocket, "openTopicSocket": needsSocket, "openQueueSocket": needsSocket,
	"ackMessages": needsReceipt, "extendLease": needsReceipt, "releaseMessages": needsReceipt,
	"ackInQueue": needsReceipt, "extendInQueue": needsReceipt, "releaseInQueue": needsReceipt, "rejectInQueue": needsReceipt,
	"getMember": needsMember, "leaveConsumerGroup": needsMember,
	"deleteStream": spared, "deleteTopic": spared,
	"getTopicSchema": needsConfig, "receiveWebhook": needsConfig, "checkHook": needsConfig, "allowWebhookSender": needsConfig,
	"grantQueue": needsUser, "revokeQueue": needsUser,
	"getClient": "first put in an id from the list of clients.",

	"restoreMessages": "first put in the topic's messages_count as after.",
}

// bodyExamples are for the operations whose body is not JSON.
var bodyExamples = map[string]string{
	"sendRawMessage": "hello",
	"receiveWebhook": "hello",
	"uploadLines":    "{\"order\": 2}\n{\"order\": 3}\n",

	"restoreMessages": "{\"payload_text\": \"hello\"}\n",
}

func placeInTour(method string, op *openapi3.Operation) {
	op.Extensions = map[string]any{stepExtension: stepOf(method, op.OperationID)}
	caveat, has := caveats[op.OperationID]
	if has {
		op.Description = strings.TrimSpace(op.Description + "\n\n" + caveatOpening + caveat)
	}
	if caveat == spared {
		op.Parameters[len(op.Parameters)-1].Value.Example = tourName + "-missing"
	}
	if topics := op.Parameters.GetByInAndName("query", "topic"); topics != nil && topics.Required {
		topics.Example = []string{"orders"}
	}
	if after := op.Parameters.GetByInAndName("query", "after"); after != nil {
		after.Example = 0
	}
	if user := op.Parameters.GetByInAndName("query", "user"); user != nil {
		user.Example = tourName
	}
	if example, has := bodyExamples[op.OperationID]; has {
		op.RequestBody.Value.Content["application/octet-stream"].Example = example
	}
}

func stepOf(method, id string) int {
	methods := []string{http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete, http.MethodOptions}
	if i := slices.Index(opening, id); i >= 0 {
		return i
	}
	if slices.Contains(closing, id) {
		return len(opening) + len(methods)
	}
	return len(opening) + slices.Index(methods, method)
}
