package app

import (
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// Config is the gateway's flags. Each is also an IGGY_GATEWAY_* variable.
type Config struct {
	Listen  string   `default:"127.0.0.1:8080" help:"Address to serve HTTP on."`
	Backend []string `default:"127.0.0.1:8090" help:"Iggy's TCP address. Give several for a cluster."`
	Dialect string   `help:"Refuse a server of any other dialect: 0.10, 0.9, 0.8 or 0.0. With --sandbox, the one to speak."`
	Sandbox bool     `help:"Run an in-memory server inside the gateway, for trying it out (user iggy, password iggy)."`
	File    string   `help:"A YAML file of company logins, webhooks, push subscriptions and schemas. It is read again when it changes." name:"config" placeholder:"FILE"`

	Secret       []string  `help:"Secrets that seal tokens and receipts and prove a peer. The first seals, all open. Random if unset."`
	CORSOrigin   []string  `help:"Origins whose pages may call the gateway, such as https://app.example.com." name:"cors-origin"`
	Peers        []string  `help:"All replicas as host:port, this one included. A DNS name stands for all its addresses."`
	TrustedProxy []Network `help:"Addresses or CIDRs of proxies whose X-Forwarded-For names the caller, for the log and the login throttle."`
	ReplicaID    string    `help:"Tells replicas without --peers apart; keep it across restarts. Defaults to the host name and --listen."`

	DurableTopics bool `default:"true" help:"Make new topics durable unless their creator says otherwise. For Iggy 0.9 and later." negatable:""`
	FlushSends    bool `default:"true" help:"Flush each send to disk before answering it. For Iggy 0.7 and 0.8."                  negatable:""`

	TLSCert           string `group:"TLS" help:"Certificate to serve HTTPS and HTTP/2 with. It is read again when it changes." name:"tls-cert"`
	TLSKey            string `group:"TLS" help:"Its private key."                                                              name:"tls-key"`
	BackendTLS        bool   `group:"TLS" help:"Use TLS towards Iggy."                                                         name:"backend-tls"`
	BackendCA         string `group:"TLS" help:"Trust these certificates for Iggy, instead of the system's. Implies --backend-tls." name:"backend-ca"`
	BackendServerName string `group:"TLS" help:"The name in Iggy's certificate. Implies --backend-tls."`
	PeerCA            string `group:"TLS" help:"Trust these certificates for peers, instead of the system's."                  name:"peer-ca"`
	PeerServerName    string `group:"TLS" help:"The name in the peers' certificates."`

	MaxBody               Size          `default:"16MiB"  group:"Limits" help:"Largest body after decompression, largest frame, and longest line of an upload."`
	MaxNesting            int           `default:"256"    group:"Limits" help:"Deepest JSON in a request."`
	MaxMessages           int           `default:"10000"  group:"Limits" help:"Most messages in a request, and highest count."`
	MaxReadBytes          Size          `default:"32MiB"  group:"Limits" help:"Highest max_bytes."`
	MaxWait               time.Duration `default:"60s"    group:"Limits" help:"Longest wait."`
	MaxLease              time.Duration `default:"15m"    group:"Limits" help:"Longest lease or delay in a consumer group."`
	MaxMemory             Size          `default:"256MiB" group:"Limits" help:"Memory for bodies, replies, open streams, pushes and the state of queues. Past it callers queue briefly and get 503."`
	WindowMemory          Size          `default:"32MiB"  group:"Limits" help:"Memory for the recent messages that readers share; 0 makes each reader poll for itself."`
	IndexMemory           Size          `default:"64MiB"  group:"Limits" help:"Memory for the indexes that find old messages by a header's value; 0 makes each reader scan."`
	MaxConnections        int           `default:"16384"  group:"Limits" help:"Most connections from callers."`
	MaxStreams            int           `default:"10000"  group:"Limits" help:"Most event streams, sockets, waits, uploads and exports at once."`
	MaxMembers            int           `default:"1000"   group:"Limits" help:"Most group members."`
	MaxUnfinished         int           `default:"250000" group:"Limits" help:"Most leased or waiting messages in one queue. Past it the queue reads no further."`
	MaxCredentials        int           `default:"1000"   group:"Limits" help:"Most credentials with connections to Iggy."`
	MaxBackendConnections int           `default:"4096"   group:"Limits" help:"Most connections to Iggy."`
	PoolSize              int           `default:"8"      group:"Limits" help:"Most pooled connections for one credential to one node."`
	RateLimit             float64       `default:"0"      group:"Limits" help:"Requests a second for each Iggy user; 0 is unlimited."`
	IdempotencyMemory     Size          `default:"32MiB"  group:"Limits" help:"Memory for the replies to sends with an Idempotency-Key."`
	DeduplicationMemory   Size          `default:"64MiB"  group:"Limits" help:"Memory for the deduplication ids of SQS's FIFO queues."`
	IdempotencyReadBytes  Size          `default:"64MiB"  group:"Limits" help:"How much of a topic's newest messages is searched for an Idempotency-Key."`

	BackendTimeout time.Duration `default:"10s" group:"Times" help:"How long Iggy may take to answer, or keep asking for a retry."`
	HeaderTimeout  time.Duration `default:"10s" group:"Times" help:"How long a caller may take to send its headers, or to log in on a socket."`
	BodyTimeout    time.Duration `default:"30s" group:"Times" help:"How long a caller may take to send a request or a frame, to take a reply, or may stall a stream."`
	Linger         time.Duration `default:"0s" group:"Times" help:"How long every send waits for others to join its command"`
	Recheck        time.Duration `default:"30s" group:"Times" help:"How long a credential is trusted without a new login."`
	MemberIdle     time.Duration `default:"30s" group:"Times" help:"How long a group member stays with no request, lease or waiter."`
	IdempotencyTTL time.Duration `default:"1h"  group:"Times" help:"How long an Idempotency-Key is remembered." name:"idempotency-ttl"`
	ShutdownDelay  time.Duration `default:"0s"  group:"Times" help:"How long a shutdown first fails /readyz and serves as before, so that load balancers notice."`
	Drain          time.Duration `default:"20s" group:"Times" help:"How long a shutdown waits for running pushes, and for the acks of consumer groups' batches."`

	LogLevel    slog.Level `default:"info" group:"Telemetry" help:"debug, info, warn or error. Requests are logged at info."`
	LogFormat   string     `default:"json" enum:"json,text"  group:"Telemetry" help:"json or text. Without it, a terminal gets text."`
	Traceparent bool       `default:"true" group:"Telemetry" help:"Put a request's traceparent in the messages that it sends." negatable:""`
}

// Size is a number of bytes, written as 1048576, 1MiB or 1MB.
type Size int

// UnmarshalText implements encoding.TextUnmarshaler.
func (s *Size) UnmarshalText(text []byte) error {
	bytes, err := humanize.ParseBytes(string(text))
	if err != nil || bytes > 1<<40 {
		return fmt.Errorf("%q is not a size such as 16MiB", text)
	}
	*s = Size(bytes)
	return nil
}

// Network is a CIDR, or a single address.
type Network struct{ netip.Prefix }

// UnmarshalText implements encoding.TextUnmarshaler.
func (n *Network) UnmarshalText(text []byte) error {
	if address, err := netip.ParseAddr(string(text)); err == nil {
		n.Prefix = netip.PrefixFrom(address, address.BitLen())
		return nil
	}
	if err := n.Prefix.UnmarshalText(text); err != nil || !n.IsValid() {
		return fmt.Errorf("%q is not an IP address, or a CIDR such as 10.0.0.0/8", text)
	}
	return nil
}

func (c *Config) trustedProxies() []netip.Prefix {
	networks := make([]netip.Prefix, len(c.TrustedProxy))
	for i, network := range c.TrustedProxy {
		networks[i] = network.Prefix
	}
	return networks
}

// shortestSecret is the least that the first --secret may have. The others only open what was sealed earlier.
const shortestSecret = 16

// Validate is called once the flags are parsed.
func (c *Config) Validate() error {
	var errs []error
	refuse := func(wrong bool, format string, args ...any) {
		if wrong {
			errs = append(errs, fmt.Errorf(format, args...))
		}
	}
	for flag, addresses := range map[string][]string{"listen": {c.Listen}, "backend": c.Backend, "peers": c.Peers} {
		for _, address := range addresses {
			_, port, err := net.SplitHostPort(address)
			refuse(err != nil || port == "" || strings.Contains(address, "/"), "--%s takes host:port, such as 127.0.0.1:8090", flag)
		}
	}
	for _, origin := range c.CORSOrigin {
		u, err := url.Parse(strings.Replace(origin, "*", "x", 1))
		refuse(origin != "*" && (err != nil || u.Host == "" || u.Path != ""), "--cors-origin takes a scheme and a host with no path, such as https://app.example.com, not %q", origin)
	}
	for flag, value := range map[string]int64{
		"max-body": int64(c.MaxBody), "max-nesting": int64(c.MaxNesting), "max-messages": int64(c.MaxMessages),
		"max-read-bytes": int64(c.MaxReadBytes), "max-memory": int64(c.MaxMemory), "max-connections": int64(c.MaxConnections),
		"max-streams": int64(c.MaxStreams), "max-members": int64(c.MaxMembers), "max-credentials": int64(c.MaxCredentials),
		"max-backend-connections": int64(c.MaxBackendConnections), "pool-size": int64(c.PoolSize), "max-unfinished": int64(c.MaxUnfinished),
		"idempotency-memory": int64(c.IdempotencyMemory), "idempotency-ttl": c.IdempotencyTTL.Milliseconds(),
		"idempotency-read-bytes": int64(c.IdempotencyReadBytes), "deduplication-memory": int64(c.DeduplicationMemory),
		"max-lease": c.MaxLease.Milliseconds(), "backend-timeout": c.BackendTimeout.Milliseconds(),
		"header-timeout": c.HeaderTimeout.Milliseconds(), "body-timeout": c.BodyTimeout.Milliseconds(),
		"recheck": c.Recheck.Milliseconds(), "member-idle": c.MemberIdle.Milliseconds(),
	} {
		refuse(value <= 0, "--%s must be above zero", flag)
	}
	refuse(c.MaxWait < 0 || c.Drain < 0 || c.ShutdownDelay < 0 || c.RateLimit < 0, "--max-wait, --drain, --shutdown-delay and --rate-limit cannot be negative")
	refuse(c.Linger < 0 || c.Linger > 100*time.Millisecond, "--linger must be from 0 to 100ms")
	refuse(len(c.Backend) == 0, "--backend needs an address")
	refuse(!slices.Contains([]string{"", "0.10", "0.9", "0.8", "0.0"}, c.Dialect), "--dialect must be 0.10, 0.9, 0.8 or 0.0")
	refuse(slices.Contains(c.Secret, ""), "--secret cannot be empty")
	refuse(len(c.Secret) > 0 && len(c.Secret[0]) < shortestSecret,
		"--secret must have at least %d characters, as it encrypts credentials. One comes from: openssl rand -hex 16. To keep the tokens of a shorter one, give both: --secret NEW,OLD", shortestSecret)
	refuse(len(c.Peers) > 0 && len(c.Secret) == 0, "--peers needs --secret, the same on every replica")
	refuse((c.TLSCert == "") != (c.TLSKey == ""), "--tls-cert and --tls-key go together")
	refuse(c.TLSCert == "" && c.PeerCA+c.PeerServerName != "", "peers use TLS only when this gateway does: add --tls-cert")
	refuse(c.Sandbox && (c.backendTLS() || len(c.Peers) > 0 || !slices.Equal(c.Backend, []string{"127.0.0.1:8090"})),
		"--sandbox replaces Iggy, so it cannot be combined with --backend, --backend-tls or --peers")
	return errors.Join(errs...)
}

func (c *Config) backendTLS() bool {
	return c.BackendTLS || c.BackendCA != "" || c.BackendServerName != ""
}
