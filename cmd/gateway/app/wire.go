package app

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"os"
	"time"

	"iggy-gateway/api"
	"iggy-gateway/internal/auth"
	"iggy-gateway/internal/backend"
	"iggy-gateway/internal/backend/conn"
	"iggy-gateway/internal/buffer"
	"iggy-gateway/internal/feed"
	"iggy-gateway/internal/group"
	"iggy-gateway/internal/identity"
	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/peers"
	"iggy-gateway/internal/produce"
	"iggy-gateway/internal/push"
	"iggy-gateway/internal/queue"
	"iggy-gateway/internal/schedule"
	"iggy-gateway/internal/seal"
	"iggy-gateway/internal/service"
	"iggy-gateway/internal/telemetry"
	"iggy-gateway/internal/wait"
	"iggy-gateway/translate"
)

// wire builds the gateway's parts.
func (g *Gateway) wire(toBackend, toPeers *tls.Config) error {
	cfg, addresses := g.cfg, g.cfg.Backend
	sealer, err := seal.New(cfg.Secret)
	if err != nil {
		return err
	}
	t, err := telemetry.New(context.Background(), Version(), g.logger)
	if err != nil {
		return err
	}
	if cfg.Sandbox {
		if g.sandbox, err = StartSandbox("127.0.0.1:0", cfg.Dialect, g.logger); err != nil {
			return err
		}
		addresses = g.sandbox.Addresses()
	}
	// Peers are one gateway to their groups and queues: they share seats and claims, and honour each other's receipts.
	var replica string
	if len(cfg.Peers) == 0 {
		host, _ := os.Hostname() // without one, the address alone has to do
		replica = cmp.Or(cfg.ReplicaID, host+" "+g.Address)
	}

	const longestMemoryWait = 2 * time.Second
	memory := buffer.NewBudget(int(cfg.MaxMemory), longestMemoryWait)
	// Push has a part of its own, since a slow endpoint can hold all of one for long.
	backgroundMemory, pushMemory := memory.Part(4), memory.Part(4)

	shutdown := wait.NewShutdown()
	feeds := feed.New(feed.Config{
		Shutdown: shutdown, WindowBytes: int(cfg.WindowMemory), IndexBytes: int(cfg.IndexMemory), Background: backgroundMemory, Logger: g.logger,
	})
	queueConfig := queue.Config{
		Shutdown: shutdown, Owner: replica, MaxUnfinished: cfg.MaxUnfinished, Logger: g.logger,
		Memory: memory, MaxState: int(cfg.MaxMemory) / 4, Background: backgroundMemory,
		OnEvent: func(event queue.Event, messages int) { t.RecordQueueEvent(string(event), messages) },
	}
	backendConfig := backend.Config{
		Config: conn.Config{
			Addresses: addresses, Dialect: cfg.Dialect, TLS: toBackend, Timeout: cfg.BackendTimeout,
			MaxConnections: cfg.MaxBackendConnections, GatewayVersion: Version(), Logger: g.logger,
		},
		Recheck: cfg.Recheck, PoolSize: cfg.PoolSize, MaxCredentials: cfg.MaxCredentials,
		FlushSends: cfg.FlushSends, OnCommand: t.RecordCommand,
	}
	// The ring calls these two only for a peer's request, and none is served before they are set.
	var queues *queue.Service
	var server *backend.Backend
	var ring *peers.Ring
	if len(cfg.Peers) > 0 {
		ring = peers.New(peers.Config{
			Addresses: cfg.Peers, Sealer: sealer, TLS: toPeers, Timeout: cfg.MaxWait + 3*cfg.BackendTimeout, Logger: g.logger,
			OnYield:       func(ctx context.Context, queue, process uint64) bool { return queues.Yield(ctx, queue, process) },
			OnLoginChange: func(change iggy.LoginChange) { server.RecheckLogins(change) },
		})
		queueConfig.Owns, queueConfig.AskToYield = ring.Serves, ring.AskToYield
		backendConfig.OnLoginChange = ring.AnnounceLoginChange
	}
	queues, server = queue.New(queueConfig, feeds), backend.New(backendConfig)
	parts := service.Config{
		Backend: server,
		Producer: produce.New(cfg.Linger, produce.Hooks{
			Merged: t.TraceMerged,
			Stored: queues.NoteSend,
			Sent: func(topic iggy.TopicRef, requests int, messages []iggy.Message, err error) {
				if err == nil {
					feeds.Notify(topic)
					t.RecordSend(requests, messages)
				}
			},
		}),
		KeyedSends: produce.NewKeyedSends(produce.KeyedConfig{TTL: cfg.IdempotencyTTL, Memory: int(cfg.IdempotencyMemory), ReadBytes: int(cfg.IdempotencyReadBytes)}),
		Feeds:      feeds,
		Groups: group.New(group.Config{
			Shutdown: shutdown, MemberOwner: replica, MemberIdle: cfg.MemberIdle, MaxMembers: cfg.MaxMembers, Logger: g.logger,
			OnLease: func(event group.LeaseEvent) { t.RecordLease(string(event)) },
		}, feeds),
		GroupReceipts: &group.Receipts{Sealer: sealer, Issuer: iggy.Hash(replica)},
		Identities:    identity.New(g.logger),
		Limits: service.Limits{
			Messages: cfg.MaxMessages, PayloadBytes: int(cfg.MaxBody), ReadBytes: int(cfg.MaxReadBytes), Wait: cfg.MaxWait, GroupLease: cfg.MaxLease,
		},
		Queues:   queues,
		Shutdown: shutdown,
		Audit:    newHandler(cfg, auditWriter{g.logs}),
		Tokens:   auth.Tokens{Sealer: sealer},
		Memory:   memory, MaxStreams: cfg.MaxStreams, RateLimit: cfg.RateLimit, PassTraces: cfg.Traceparent,
		DurableTopics: cfg.DurableTopics, Sandbox: cfg.Sandbox,
	}
	parts.Deduplicator = produce.NewDeduplicator(int(cfg.DeduplicationMemory), parts.KeyedSends)
	if ring != nil {
		parts.Peers = ring
	}
	g.api = &api.API{
		Version: Version(), BodyTimeout: cfg.BodyTimeout, LoginTimeout: cfg.HeaderTimeout, Telemetry: t, Peers: ring,
		CutSockets: wait.NewShutdown(), Logger: g.logger,
		Limits:  translate.Limits{BodyBytes: int(cfg.MaxBody), Nesting: cfg.MaxNesting, Messages: cfg.MaxMessages},
		Service: service.New(parts), Identities: parts.Identities,
	}
	g.api.Pusher = push.New(push.Config{
		Service: g.api.Service, Memory: pushMemory, Logger: g.logger, UserAgent: "iggy-gateway/" + Version(),
		OnRequest: func(subscription string, outcome push.Outcome) { t.RecordPush(subscription, string(outcome)) },
	})
	g.scheduler = schedule.New(schedule.Config{Service: g.api.Service, Logger: g.logger, OnTick: t.RecordTick})
	return g.addGauges(&parts)
}

func (g *Gateway) addGauges(parts *service.Config) error {
	t, b, feeds, groups, queues := g.api.Telemetry, parts.Backend, parts.Feeds, parts.Groups, parts.Queues
	return errors.Join(
		t.Gauge("iggy_gateway.backend.connections", "{connection}", "Connections to Iggy.", func() int { return b.Usage().Connections }),
		t.Gauge("iggy_gateway.backend.credentials", "{credential}", "Credentials with a pool.", func() int { return b.Usage().Credentials }),
		t.Gauge("iggy_gateway.backend.in_flight", "{command}", "Commands that await Iggy's reply.", func() int { return b.Usage().InFlight }),
		t.Gauge("iggy_gateway.sends.queued", "{request}", "Sends that wait to be merged into the next command.", parts.Producer.Queued),
		t.Total("iggy_gateway.idempotency.read", "By", "Bytes read from topics in search of idempotency keys.", parts.KeyedSends.BytesRead),
		t.Gauge("iggy_gateway.sqs.deduplication", "By", "Memory for the deduplication ids of FIFO queues.", parts.Deduplicator.Bytes),
		t.Gauge("iggy_gateway.members", "{member}", "Group members.", func() int { return groups.Usage().Members }),
		t.Gauge("iggy_gateway.leases", "{lease}", "Leases that are out.", func() int { return groups.Usage().Leases }),
		t.Gauge("iggy_gateway.queues", "{queue}", "Queues that are in memory.", func() int { return queues.Usage().Queues }),
		t.Gauge("iggy_gateway.queue.unfinished", "{message}", "Unfinished messages that queues keep track of.", func() int { return queues.Usage().Unfinished }),
		t.Gauge("iggy_gateway.queue.leases", "{message}", "Messages that queues have leased out.", func() int { return queues.Usage().Leases }),
		t.Gauge("iggy_gateway.queue.writes.queued", "{request}", "Requests that wait for a write to a queue's journal.", func() int { return queues.Usage().Storing }),
		t.Gauge("iggy_gateway.watches", "{topic}", "Topics that are being watched.", func() int { return feeds.Usage().Watches }),
		t.Gauge("iggy_gateway.waiters", "{request}", "Requests that wait for a message.", func() int { return feeds.Usage().Waiters }),
		t.Gauge("iggy_gateway.open_streams", "{request}", "Event streams, sockets, waits, uploads and exports.", g.api.Service.OpenStreams),
		t.Gauge("iggy_gateway.memory.reserved", "By", "Memory reserved for bodies and replies.", g.api.Service.ReservedMemory),
		t.Gauge("iggy_gateway.memory.windows", "By", "Memory for the messages that readers share.", func() int { return feeds.Usage().WindowBytes }),
		t.Gauge("iggy_gateway.memory.indexes", "By", "Memory for the indexes of headers.", func() int { return feeds.Usage().IndexBytes }),
		t.Total("iggy_gateway.index.scanned", "{message}", "Messages that were read in order to index them.", feeds.IndexScanned),
		t.Total("iggy_gateway.log.dropped", "{line}", "Log lines that the output did not take.", g.logs.Dropped),
	)
}
