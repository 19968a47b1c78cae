package sandbox

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"sync"

	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/wire"
)

// conn is one client's connection. Its fields are guarded by Server.mu, apart from writing.
type conn struct {
	*Server
	socket  net.Conn
	node    int
	id      uint32
	killed  bool
	writing sync.Mutex

	// session is nil before login. attached is the member that a 0.9.0 connection stores offsets for.
	session, attached *session
	header            wire.RequestHeader // of the request being served
	blocked           map[uint64]chan struct{}
}

func (s *Server) accept(listener net.Listener, node int, socket net.Conn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.listeners[node] != listener {
		_ = socket.Close()
		return
	}
	s.connections++
	c := &conn{Server: s, socket: socket, node: node, id: s.connections, blocked: map[uint64]chan struct{}{}}
	s.conns[c] = struct{}{}
	s.tasks.Go(func() {
		defer c.close()
		in := bufio.NewReader(socket)
		for alive := true; alive; {
			alive = c.serveOne(in)
		}
	})
}

func (c *conn) close() {
	_ = c.socket.Close()
	c.mu.Lock()
	defer c.mu.Unlock()
	delete(c.conns, c)
	for request := range c.blocked {
		c.unblock(request)
	}
	if c.session == nil || c.session.ended {
		return
	}
	endsSession := !c.model.Numbered()
	if c.model.Version == wire.V09 && !c.killed {
		_, endsSession = c.queueLogout() // nobody repeats a disconnect that found the queue full
	}
	if endsSession {
		c.endSession(c.session)
	}
}

func (c *conn) write(frame []byte) bool {
	c.writing.Lock()
	defer c.writing.Unlock()
	_, err := c.socket.Write(frame)
	return err == nil
}

// serveOne answers one request, and reports whether the connection goes on.
func (c *conn) serveOne(in *bufio.Reader) bool {
	v := c.model.Version
	frame := make([]byte, v.HeaderSize())
	if _, err := io.ReadFull(in, frame); err != nil {
		return false
	}
	size, err := wire.RequestBodySize(v, frame)
	if err != nil {
		c.report(violation(err.Error()))
		return false
	}
	frame = slices.Grow(frame, size)[:len(frame)+size]
	if _, err := io.ReadFull(in, frame[v.HeaderSize():]); err != nil {
		return false
	}
	if v.Numbered() {
		if announced, login := wire.AnnouncedProtocol(frame); login && announced != c.cfg.Protocol {
			return c.write(wire.AppendEviction(nil, wire.IncompatibleProtocol, c.cfg.Protocol))
		}
	}
	header, cmd, err := wire.DecodeRequest(v, frame)
	if err == nil && c.lacks(cmd) {
		err = wire.ErrUnknownCommand
	}
	if err != nil {
		return c.reject(header, frame, err)
	}
	return c.answer(header, cmd)
}

// lacks reports whether the model is older than a command that its wire version has.
func (c *conn) lacks(cmd wire.Command) bool {
	switch cmd.(type) {
	case *wire.GetTokens, *wire.CreateToken, *wire.DeleteToken, *wire.LoginWithToken:
		return c.model.noTokens
	case *wire.Attach, *wire.GetOffsetRoute:
		return !c.model.released
	}
	return false
}

// reject deals with a request that cannot be decoded. Detection sends some on purpose, always before login.
func (c *conn) reject(header wire.RequestHeader, frame []byte, err error) bool {
	c.mu.Lock()
	loggedIn := c.session != nil
	c.mu.Unlock()
	v, unknown := c.model.Version, errors.Is(err, wire.ErrUnknownCommand)
	switch {
	case v == wire.V08 && !loggedIn && unknown:
		return c.write(wire.AppendReply(nil, v, 0, nil, wire.Answer{Status: iggy.StatusUnauthenticated}))
	case v >= wire.V08 && unknown:
		return c.write(wire.AppendReply(nil, v, header.Request, nil, wire.Answer{Status: iggy.StatusInvalidCommand}))
	case loggedIn || !unknown:
		c.report(violation(fmt.Sprintf("%v in the request %.64x", err, frame[v.HeaderSize():])))
	}
	return false
}

func (c *conn) answer(header wire.RequestHeader, cmd wire.Command) bool {
	c.mu.Lock()
	intercept := c.intercept
	c.commands[cmd.Spec().Name]++
	c.mu.Unlock()
	var fault Fault
	if intercept != nil {
		fault = intercept(cmd)
	}
	if _, logout := cmd.(*wire.Logout); logout && fault == (Fault{}) {
		fault = c.awaitLogout()
	}
	if fault.Stray {
		c.write(wire.AppendReply(nil, c.model.Version, header.Request^1<<40, cmd, wire.Answer{Status: iggy.StatusNotFound}))
	}
	if fault.Hold != nil {
		select {
		case <-fault.Hold:
		case <-c.stop:
		}
	}
	var reply []byte
	alive := true
	if fault.Apply || fault.Status == 0 && !fault.HangUp {
		c.mu.Lock()
		reply, alive = c.process(header, cmd)
		c.mu.Unlock()
	}
	if fault.Status != 0 {
		reply = wire.AppendReply(nil, c.model.Version, header.Request, cmd, wire.Answer{Status: fault.Status})
	}
	return alive && !fault.HangUp && (reply == nil || c.write(reply))
}

// process carries a request out. It returns no reply for one that is answered later, or never.
func (c *conn) process(header wire.RequestHeader, cmd wire.Command) (reply []byte, alive bool) {
	c.header = header
	v, answer := c.model.Version, wire.Answer{To: header}
	metadata := v.Numbered() && cmd.Spec().Class() == wire.MetadataWrite
	admitted := false
	defer func() {
		switch thrown := recover().(type) {
		case nil:
		case empty:
			answer.Empty = true
		case refusal:
			answer.Status, answer.InResult = iggy.Status(thrown), metadata && admitted
		case wire.Eviction:
			reply, alive = wire.AppendEviction(nil, thrown, 0), true
			return
		case cached:
			reply, alive = thrown, true
			return
		case violation:
			c.report(thrown)
			return
		default:
			panic(thrown)
		}
		if metadata && admitted {
			c.commit++
		}
		if admitted && cmd.Spec().Class() != wire.Read {
			answer.Commit = c.commit
		}
		reply, alive = wire.AppendReply(nil, v, header.Request, cmd, answer), true
		if metadata && admitted && c.session != nil && header.Request > 0 {
			c.session.metadata.record(header.Request, reply)
		}
	}()
	c.admit(cmd)
	admitted = true
	c.apply(cmd)
	return nil, true
}

// cached is thrown with a reply that was made earlier, or with nil for none.
type cached []byte

func (c *conn) apply(cmd wire.Command) {
	if !c.applySession(cmd) && !c.applyTopology(cmd) && !c.applyMessages(cmd) && !c.applyGroup(cmd) && !c.applyUser(cmd) && !c.applySystem(cmd) {
		refuse(iggy.StatusInvalidCommand)
	}
}
