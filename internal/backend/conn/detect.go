package conn

import (
	"bytes"
	"errors"
	"io"
	"net"
	"os"
	"time"

	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/wire"
)

// Detection uses up to three short connections, before any login. Every request in it is well framed for
// every server that can receive it, and changes nothing. docs/servers.md has the table that it follows.

// hungUp stands for a status when the server closes the connection instead of answering.
const hungUp iggy.Status = 1<<32 - 1

// prober is one connection of the detection.
type prober struct {
	net.Conn
	address string
}

func (d *Dialer) detect(address string) (*Server, error) {
	for _, step := range []func(prober) (*Server, error){prober.byProbe, prober.byCluster, prober.byOldCommands} {
		conn, err := d.dial(address)
		if err != nil {
			return nil, err
		}
		_ = conn.SetDeadline(time.Now().Add(min(dialTimeout, d.cfg.Timeout))) // fails only once closed, and so do reads
		srv, err := step(prober{conn, address})
		_ = conn.Close()
		switch {
		case err != nil:
			return nil, err
		case srv == nil:
		case d.cfg.Dialect != "" && d.cfg.Dialect != srv.Version.Dialect():
			return nil, iggy.Errorf(iggy.BackendUnsupported, "The server at %s speaks dialect %s, but --dialect demands %s. Change one of them.",
				address, srv.Version.Dialect(), d.cfg.Dialect)
		default:
			return srv, nil
		}
	}
	panic("the last step of detection always decides")
}

func (p prober) found(format string, args ...any) *iggy.Error {
	e := iggy.Errorf(iggy.BackendUnsupported, format, args...)
	e.Detail = "The server at " + p.address + " " + e.Detail
	return e
}

func (p prober) unsupported(versions string) error {
	return p.found("is Iggy %s, which the gateway does not speak. Use 0.7 to 0.10, or 0.0.33 to 0.0.49.", versions)
}

func (p prober) notIggy(cause error) error {
	if errors.Is(cause, os.ErrDeadlineExceeded) {
		return iggy.Errorf(iggy.BackendUnavailable,
			"The server at %s does not answer. Check that Iggy is not stalled, and that --backend names its TCP port (8090 by default).", p.address)
	}
	return p.found("does not speak Iggy's binary protocol. Point --backend at Iggy's TCP port (8090 by default).").Because(cause)
}

func (p prober) closedEarly() error {
	return iggy.Errorf(iggy.BackendUnavailable,
		"The server at %s closes connections without answering. It may be restarting, or the port may want TLS (--backend-tls).", p.address)
}

// byProbe knows 0.8 and the numbered protocols by how they read one ambiguous frame.
func (p prober) byProbe() (*Server, error) {
	answer := make([]byte, wire.V09.HeaderSize())
	_, _ = p.Write(wire.Probe()) // a failure shows in the read
	n, err := io.ReadFull(p, answer[:16])
	const tlsAlert = 0x15
	switch {
	case errors.Is(err, os.ErrDeadlineExceeded):
		return nil, p.notIggy(err)
	case bytes.HasPrefix(answer, []byte("HTTP/")):
		return nil, p.found("speaks HTTP. Point --backend at Iggy's TCP port (8090 by default), not its HTTP port.")
	case answer[0] == tlsAlert:
		return nil, p.found("wants TLS. Add --backend-tls.")
	case !bytes.Equal(answer[:8], make([]byte, 8)):
		return nil, p.notIggy(err)
	case n <= 8: // 0.7 and older close here, and their reset can swallow the reply to the ping
		return nil, nil
	}
	second, headerErr := wire.ParseReplyHeader(wire.V08, answer[8:16])
	switch {
	case err != nil || headerErr != nil || second.BodySize != 0:
	case second.Status == iggy.StatusUnauthenticated:
		return &Server{Version: wire.V08, Tokens: true}, nil
	case second.Status == iggy.StatusInvalidCommand:
		return nil, p.unsupported("0.2.12 to 0.4")
	case second.Status == 0:
		if _, err = io.ReadFull(p, answer[16:]); err == nil {
			if _, err = wire.ParseReplyHeader(wire.V09, answer); err == nil {
				return p.byProtocol()
			}
		}
	}
	return nil, p.notIggy(err)
}

// byProtocol announces a protocol that no numbered server accepts. Its refusal, which comes before
// it looks at the credentials, names the range that it does accept.
func (p prober) byProtocol() (*Server, error) {
	const retired = wire.Protocol09 - 1<<10
	head, err := p.exchange(wire.V09, &wire.Login{
		Greeting: wire.Greeting{Protocol: retired, SDK: sdkName, SDKVersion: "probe"}, Username: "probe", Password: "probe",
	})
	switch {
	case head.Status == hungUp:
		return nil, p.closedEarly()
	case err != nil || head.Eviction != wire.IncompatibleProtocol:
		return nil, p.notIggy(err)
	}
	for _, v := range []wire.Version{wire.V010, wire.V09} {
		if head.Oldest <= v.Protocol() && v.Protocol() <= head.Newest {
			return &Server{Version: v, Tokens: true}, nil
		}
	}
	return nil, p.found("accepts protocols %s to %s, and the gateway speaks %s (Iggy 0.9) and %s (Iggy 0.10). Upgrade the older of the two.",
		head.Oldest, head.Newest, wire.Protocol09, wire.Protocol010)
}

// byCluster knows 0.7 by its refusal to list the nodes before login.
func (p prober) byCluster() (*Server, error) {
	if status, err := p.ask(wire.V07, &wire.Ping{}); status == hungUp {
		return nil, p.closedEarly()
	} else if err != nil || status != 0 {
		return nil, p.notIggy(err)
	}
	switch status, err := p.ask(wire.V07, &wire.GetCluster{}); {
	case status == hungUp:
		return nil, nil
	case err == nil && status == iggy.StatusUnauthenticated:
		return &Server{Version: wire.V07, Tokens: true}, nil
	case err == nil && status == 0:
		return nil, p.unsupported("0.6")
	default:
		return nil, p.notIggy(err)
	}
}

// byOldCommands dates a server from before 0.6 by the commands that it knows.
func (p prober) byOldCommands() (*Server, error) {
	one := iggy.Number(1)
	switch status, err := p.ask(wire.V00, &wire.GetStats{}); {
	case status == hungUp:
		return nil, p.closedEarly()
	case err == nil && status == 0:
		return nil, p.unsupported("0.5")
	case status != iggy.StatusUnauthenticated:
		return nil, p.notIggy(err)
	}
	place := wire.Place{Consumer: iggy.Consumer{ID: one}, Topic: iggy.TopicRef{Stream: one, Topic: one}, Partition: 1}
	switch status, err := p.ask(wire.V00, &wire.GetOffset{Place: place}); {
	case status == hungUp:
		return nil, p.unsupported("0.0.32 or older")
	case status != iggy.StatusUnauthenticated:
		return nil, p.notIggy(err)
	}
	switch status, err := p.ask(wire.V00, &wire.GetTokens{}); {
	case status == hungUp:
		return &Server{Version: wire.V00}, nil
	case status != iggy.StatusUnauthenticated:
		return nil, p.notIggy(err)
	}
	// No server that gets this far has a stream 0, so nothing can be purged.
	switch status, err := p.ask(wire.V07, &wire.PurgeTopic{}); {
	case status == hungUp:
		return &Server{Version: wire.V00, Tokens: true}, nil
	case err == nil:
		return nil, p.unsupported("0.1.6 to 0.2.11")
	default:
		return nil, p.notIggy(err)
	}
}

func (p prober) ask(v wire.Version, cmd wire.Command) (iggy.Status, error) {
	head, err := p.exchange(v, cmd)
	return head.Status, err
}

// exchange sends cmd and reads the reply's header. Detection ends at any reply that has a body.
func (p prober) exchange(v wire.Version, cmd wire.Command) (wire.ReplyHeader, error) {
	frame, err := wire.AppendRequest(nil, v, &wire.RequestHeader{Client: RandomClientID()}, cmd)
	if err != nil {
		return wire.ReplyHeader{}, err
	}
	_, _ = p.Write(frame) // a failure shows in the read
	header := make([]byte, v.HeaderSize())
	if n, err := io.ReadFull(p, header); n == 0 && !errors.Is(err, os.ErrDeadlineExceeded) {
		return wire.ReplyHeader{Status: hungUp}, err
	} else if err != nil {
		return wire.ReplyHeader{}, err
	}
	return wire.ParseReplyHeader(v, header)
}

// ErrUnsupportedRelease is the error for a server that shows only after detection that the gateway cannot use it.
func ErrUnsupportedRelease(n *Node, versions string) error {
	return prober{address: n.Address}.unsupported(versions)
}
