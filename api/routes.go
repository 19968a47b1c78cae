package api

import (
	"net/http"
	"slices"

	"iggy-gateway/internal/auth"
	"iggy-gateway/middleware"
	"iggy-gateway/translate"
)

type route struct {
	method, pattern string
	handle          func(*call) error
	query           translate.QueryRules
	// action is what a scoped token needs here. The default lets none in.
	action auth.Action
	// anyScope lets every caller in, for a route that shows each only what it may see.
	anyScope bool
	// public routes need no credentials, and take any query.
	public bool
	// events turns a transient failure into an event, since EventSource gives up at any status but 200.
	events bool
	// socket, if set, stands in place of handle.
	socket *socketRoute
}

const (
	streamPath = "/streams/{stream}"
	topicPath  = streamPath + "/topics/{topic}"
	// messagesPath goes into the digest that is stored with a keyed send. If it changed, no repeat would match its first try.
	messagesPath  = topicPath + "/messages"
	partitionPath = topicPath + "/partitions/{partition}"
	consumerPath  = topicPath + "/consumers/{consumer}"
	groupPath     = topicPath + "/consumer-groups/{group}"
	queuePath     = topicPath + "/queues/{queue}"
	userPath      = "/users/{user}"
	hookPath      = middleware.HooksPrefix + "{hook}"

	get   = http.MethodGet
	post  = http.MethodPost
	put   = http.MethodPut
	patch = http.MethodPatch
	del   = http.MethodDelete
)

func compressed(handle func(*call) error) func(*call) error {
	return func(c *call) error { return c.Compressed(func() error { return handle(c) }) }
}

func (a *API) routes() []route {
	starts := []string{"start", "since", "last", "format", "where"}
	reads := slices.Concat(starts, []string{"count", "max_bytes", "wait"})
	with := func(names []string, more ...string) translate.QueryRules {
		return translate.QueryRules{Known: slices.Concat(names, more)}
	}
	// Senders of webhooks and polyfills of EventSource add to the URL that they are given.
	shared := func(rules translate.QueryRules, reserved ...string) translate.QueryRules {
		rules.Shared, rules.Reserved = true, reserved
		return rules
	}
	following := slices.Concat(reads, []string{"cursor", "latest_by", translate.LastEventIDParameter})
	notForFollowing := []string{"offset", "until", "before", "topic", "partition_id", "key"}
	target := []string{"key", "partition_id"}
	const read, send, work = auth.Read, auth.Send, auth.Consume

	return []route{
		{method: get, pattern: "/", handle: a.getInfo, public: true},
		{method: get, pattern: "/ping", handle: a.ping, public: true},
		{method: get, pattern: "/healthz", handle: a.checkHealth, public: true},
		{method: get, pattern: "/readyz", handle: a.checkReadiness, public: true},
		{method: get, pattern: "/metrics", handle: a.getMetrics, public: true},
		{method: get, pattern: "/openapi.json", handle: compressed(a.getOpenAPI), public: true},
		{method: get, pattern: "/docs", handle: docsPage, public: true},
		{method: get, pattern: "/docs/*", handle: docsPage, public: true},
		{method: get, pattern: "/console", handle: compressed(consolePage), public: true},
		{method: get, pattern: "/console/*", handle: compressed(consolePage), public: true},
		{method: get, pattern: "/client.js", handle: compressed(clientModule), public: true},

		{method: post, pattern: hookPath, handle: forHook(a.receiveWebhook), public: true},
		{method: get, pattern: hookPath, handle: forHook(a.checkHook), public: true},
		{method: http.MethodOptions, pattern: hookPath, handle: forHook(a.allowSender), public: true},
		{method: get, pattern: "/push", handle: a.listSubscriptions, anyScope: true},

		{method: get, pattern: "/streams", handle: a.listStreams},
		{method: post, pattern: "/streams", handle: a.createStream},
		{method: get, pattern: streamPath, handle: a.getStream},
		{method: patch, pattern: streamPath, handle: a.updateStream},
		{method: del, pattern: streamPath, handle: a.deleteStream},
		{method: post, pattern: streamPath + "/purge", handle: a.purgeStream},

		{method: get, pattern: streamPath + "/topics", handle: a.listTopics},
		{method: post, pattern: streamPath + "/topics", handle: a.createTopic},
		{method: get, pattern: topicPath, handle: a.getTopic},
		{method: patch, pattern: topicPath, handle: a.updateTopic},
		{method: del, pattern: topicPath, handle: a.deleteTopic},
		{method: post, pattern: topicPath + "/purge", handle: a.purgeTopic},
		{method: put, pattern: topicPath + "/partitions", handle: a.resizeTopic},
		{method: get, pattern: topicPath + "/schema", handle: a.getSchema, action: read | send},
		{method: post, pattern: partitionPath + "/trim", handle: a.trimPartition},

		{method: post, pattern: messagesPath, handle: a.sendMessages, action: send},
		{method: post, pattern: topicPath + "/messages/raw", handle: a.sendRaw, action: send, query: shared(with(target, "keep_headers"), "split", "envelope")},
		{method: post, pattern: topicPath + "/messages/lines", handle: a.uploadLines, action: send, query: with(target, "envelope", "from_line", "split", "key_column", "header_line")},
		{method: get, pattern: topicPath + "/messages/lines", handle: compressed(a.exportLines), action: read, query: with(starts, "cursor", "count", "until", "latest_by")},
		{method: post, pattern: topicPath + "/messages/restore", handle: a.restoreMessages, query: with(nil, "after")},
		{method: get, pattern: partitionPath + "/messages", handle: a.readPartition, action: read, query: with(reads, "offset", "until", "before")},
		{method: get, pattern: messagesPath, handle: a.readTopic, action: read, query: with(reads, "cursor", "until", "latest_by", "before")},
		{method: get, pattern: topicPath + "/events", handle: a.streamEvents, action: read, query: shared(with(following), notForFollowing...), events: true},
		{method: get, pattern: streamPath + "/messages", handle: a.readTopics, action: read, query: with(reads, "cursor", "until", "latest_by", "before", "topic")},
		{method: get, pattern: streamPath + "/events", handle: a.streamTopicsEvents, action: read, query: shared(with(following, "topic"), notForFollowing...), events: true},
		{method: get, pattern: streamPath + "/socket", socket: &socketRoute{translate.StreamVerbs, a.openStreamSocket}, action: read, anyScope: true, query: shared(with(following, "topic"), notForFollowing...)},
		{method: get, pattern: topicPath + "/socket", socket: &socketRoute{translate.StreamVerbs, a.openTopicSocket}, action: read, query: shared(with(following), notForFollowing...)},

		{method: post, pattern: consumerPath + "/poll", handle: a.poll},
		{method: get, pattern: consumerPath + "/offsets", handle: a.listConsumerOffsets},
		{method: get, pattern: consumerPath + "/offsets/{partition}", handle: a.getConsumerOffset},
		{method: put, pattern: consumerPath + "/offsets/{partition}", handle: a.storeConsumerOffset},
		{method: del, pattern: consumerPath + "/offsets/{partition}", handle: a.deleteConsumerOffset},

		{method: get, pattern: topicPath + "/consumer-groups", handle: a.listGroups},
		{method: post, pattern: topicPath + "/consumer-groups", handle: a.createGroup},
		{method: get, pattern: groupPath, handle: a.getGroup},
		{method: del, pattern: groupPath, handle: managing(a.deleteGroup)},
		{method: post, pattern: groupPath + "/members", handle: managing(a.joinGroup)},
		{method: del, pattern: groupPath + "/members", handle: managing(a.removeMembers)},
		{method: get, pattern: groupPath + "/members/{member}", handle: managing(a.getMember)},
		{method: del, pattern: groupPath + "/members/{member}", handle: managing(a.leaveGroup)},
		{method: post, pattern: groupPath + "/receive", handle: working(a.receive), action: work},
		{method: post, pattern: groupPath + "/ack", handle: working(a.ack), action: work},
		{method: post, pattern: groupPath + "/release", handle: working(a.release), action: work},
		{method: post, pattern: groupPath + "/extend", handle: working(a.extend), action: work},
		{method: get, pattern: groupPath + "/offsets", handle: managing(a.listGroupOffsets)},
		{method: get, pattern: groupPath + "/offsets/{partition}", handle: managing(a.getGroupOffset)},
		{method: put, pattern: groupPath + "/offsets/{partition}", handle: managing(a.storeGroupOffset)},
		{method: del, pattern: groupPath + "/offsets/{partition}", handle: managing(a.deleteGroupOffset), query: with(nil, "force")},
		{method: get, pattern: groupPath + "/leases", handle: managing(a.listGroupLeases)},
		{method: post, pattern: groupPath + "/seek", handle: managing(a.seek)},

		{method: get, pattern: topicPath + "/queues", handle: a.listQueues},
		{method: post, pattern: topicPath + "/queues", handle: a.createQueue},
		{method: get, pattern: queuePath, handle: managingQueue(a.getQueue)},
		{method: patch, pattern: queuePath, handle: managingQueue(a.updateQueue)},
		{method: del, pattern: queuePath, handle: managingQueue(a.deleteQueue)},
		{method: post, pattern: queuePath + "/receive", handle: workingQueue(a.receiveFromQueue), action: work},
		{method: post, pattern: queuePath + "/ack", handle: ackingInQueue(a.ackInQueue), action: work},
		{method: post, pattern: queuePath + "/release", handle: workingQueue(a.releaseInQueue), action: work},
		{method: post, pattern: queuePath + "/reject", handle: workingQueue(a.rejectInQueue), action: work},
		{method: post, pattern: queuePath + "/extend", handle: workingQueue(a.extendInQueue), action: work},
		{method: get, pattern: queuePath + "/socket", socket: &socketRoute{translate.QueueVerbs, a.openQueueSocket}, action: work},
		{method: get, pattern: queuePath + "/leases", handle: managingQueue(a.listQueueLeases)},
		{method: get, pattern: queuePath + "/messages", handle: managingQueue(a.listQueueMessages), query: with(nil, "state", "where", "cursor", "count", "max_bytes", "format")},
		{method: post, pattern: queuePath + "/redrive", handle: managingQueueOnce(a.redriveQueue)},
		{method: post, pattern: queuePath + "/discard", handle: managingQueueOnce(a.discardDeadLetters)},
		{method: post, pattern: queuePath + "/cancel", handle: managingQueueOnce(a.cancelInQueue)},
		{method: post, pattern: queuePath + "/seek", handle: managingQueue(a.seekQueue)},
		{method: get, pattern: queuePath + "/position", handle: managingQueue(a.getQueuePosition), query: with(nil, "cursor")},
		{method: patch, pattern: queuePath + "/position", handle: managingQueue(a.advanceQueue)},
		{method: post, pattern: queuePath + "/grant", handle: managingQueue(a.grantQueue)},
		{method: del, pattern: queuePath + "/grant", handle: managingQueue(a.revokeQueue), query: with(nil, "user")},

		{method: get, pattern: "/users", handle: a.listUsers},
		{method: post, pattern: "/users", handle: a.createUser},
		{method: get, pattern: userPath, handle: a.getUser},
		{method: patch, pattern: userPath, handle: a.updateUser},
		{method: del, pattern: userPath, handle: a.deleteUser},
		{method: put, pattern: userPath + "/password", handle: a.changePassword},
		{method: put, pattern: userPath + "/permissions", handle: a.setPermissions},
		{method: get, pattern: "/me", handle: a.getMe},

		{method: get, pattern: "/personal-access-tokens", handle: a.listAccessTokens},
		{method: post, pattern: "/personal-access-tokens", handle: a.createAccessToken},
		{method: del, pattern: "/personal-access-tokens/{name}", handle: a.deleteAccessToken},
		{method: post, pattern: "/tokens", handle: a.createToken},
		{method: post, pattern: "/sqs-keys", handle: a.createSQSKey},

		{method: get, pattern: "/lag", handle: compressed(a.listLag), query: with(nil, "stream", "topic")},
		{method: get, pattern: "/lag/metrics", handle: a.getLagMetrics, query: with(nil, "stream", "topic")},
		{method: get, pattern: "/config/warnings", handle: a.listConfigWarnings},
		{method: get, pattern: "/stats", handle: a.getStats},
		{method: get, pattern: "/topic-options", handle: a.listTopicOptions},
		{method: get, pattern: "/clients", handle: a.listClients},
		{method: get, pattern: "/clients/{id}", handle: a.getClient},
		{method: get, pattern: "/cluster", handle: a.getCluster},
	}
}
