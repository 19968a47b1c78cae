package wire

import (
	"errors"
	"fmt"
	"slices"

	"github.com/zeebo/xxh3"

	"iggy-gateway/internal/iggy"
)

// This file is the server's side of the framing, which the sandbox and the tests use.

// ErrUnknownCommand is returned for a code or operation that the version does not have.
var ErrUnknownCommand = errors.New("unknown command")

// RequestBodySize returns how many bytes follow a request's header.
func RequestBodySize(v Version, header []byte) (int, error) {
	size := int(le.Uint32(header)) - 4
	if v.Numbered() {
		size = int(le.Uint32(header[atSize:])) - numberedHeaderSize
	}
	if size < 0 || size > MaxFrame {
		return 0, fmt.Errorf("a request announces a body of %d bytes", size)
	}
	return size, nil
}

// DecodeRequest reads a whole request frame. If the body is bad it still returns the header and the empty command.
// On 0.9 the header has a Nonce only if the frame has a wrong checksum in its place.
func DecodeRequest(v Version, frame []byte) (RequestHeader, Command, error) {
	var h RequestHeader
	body := frame[v.HeaderSize():]
	matches := func(s *Spec) bool { return s.Code == le.Uint32(frame[4:]) }
	if v.Numbered() {
		if frame[atFrameKind] != frameRequest {
			return h, nil, fmt.Errorf("%d is not a kind of request", frame[atFrameKind])
		}
		copy(h.Client[:], frame[atClient:])
		copy(h.Nonce[:], frame[atNonce:])
		if v == V09 && h.Nonce == bodyChecksum(body) {
			h.Nonce = [16]byte{}
		}
		h.Request, h.Session = le.Uint64(frame[atRequest:]), le.Uint64(frame[atSession:])
		(&coder{decoding: true, buf: frame[atContext:]}).context(&h.Context)
		matches = func(s *Spec) bool { return s.selectedBy(v, frame[atOperation], le.Uint32(frame[atCode:]), body) }
	}
	i := slices.IndexFunc(specs, func(s *Spec) bool { return s.In(v) && matches(s) })
	if i < 0 {
		return h, nil, ErrUnknownCommand
	}
	spec := specs[i]
	cmd, err := decodeBody(v, spec, body)
	if err != nil && spec == login && v.Numbered() { // no code tells the two logins apart
		if byToken, tokenErr := decodeBody(v, loginWithToken, body); tokenErr == nil {
			return h, byToken, nil
		}
	}
	return h, cmd, err
}

// bodyChecksum is what a 0.9 request may hold in place of the nonce. The SDKs send it; the gateway sends zero, which is not checked.
func bodyChecksum(body []byte) (sum [16]byte) {
	le.PutUint64(sum[:], xxh3.Hash(body))
	return sum
}

func (s *Spec) selectedBy(v Version, operation uint8, code uint32, body []byte) bool {
	switch {
	case s.operation(v) != operation || s == loginWithToken:
		return false
	case operation == opRead:
		return s.Code == code
	case operation == opUpdate:
		scopes := []*Spec{scopeTopic: updateTopic, scopeStream: updateStream, scopeUser: updateUser}
		return len(body) > 0 && slices.Index(scopes, s) == int(body[0])
	}
	return true
}

func decodeBody(v Version, spec *Spec, body []byte) (Command, error) {
	cmd := spec.make()
	c := coder{v: v, decoding: true, buf: body}
	cmd.request(&c)
	switch {
	case c.err != nil:
	case v <= V07 && len(body) < spec.shortest:
		c.failf("the body is shorter than %d bytes", spec.shortest)
	case len(c.buf) > 0 && len(body) != spec.shortest:
		c.failf("%d bytes follow the request", len(c.buf))
	}
	if c.err != nil {
		return cmd, fmt.Errorf("decoding %s: %w", spec.Name, c.err)
	}
	return cmd, nil
}

// Answer is how a server responds to a request.
type Answer struct {
	Status iggy.Status
	// InResult sends Status in the result section, as a numbered server does once it has committed a refusal.
	InResult bool
	// Empty leaves the body out of a success.
	Empty  bool
	Commit uint64
	// To is the request's header. A final result on 0.10 repeats parts of it, and the SDK refuses one that does not.
	To RequestHeader
}

// AppendReply appends the reply to cmd, which is nil for an unknown command.
func AppendReply(dst []byte, v Version, request uint64, cmd Command, a Answer) []byte {
	start := len(dst)
	c := coder{v: v, buf: dst}
	c.skip(v.HeaderSize())
	status := a.Status
	if cmd != nil && !a.Empty {
		if v.Numbered() && cmd.Spec().hasResult() && (status == 0 || a.InResult) {
			c.result(&status)
			status = 0
		}
		if a.Status == 0 {
			cmd.reply(&c)
		}
	}
	frame := c.buf[start:]
	if !v.Numbered() {
		le.PutUint32(frame, uint32(status))
		le.PutUint32(frame[4:], uint32(len(frame)-plainHeaderSize))
		return c.buf
	}
	le.PutUint32(frame[atSize:], uint32(len(frame)))
	frame[atFrameKind] = frameReply
	le.PutUint64(frame[atReplyCommit:], a.Commit)
	le.PutUint64(frame[atReplyRequest:], request)
	le.PutUint32(frame[atReplyStatus:], uint32(status))
	frame[atReplyOperation] = opRead
	if cmd != nil {
		frame[atReplyOperation] = cmd.Spec().operation(v)
		if v >= V010 && cmd.Spec().Class() != Read && (a.Status == 0 || a.InResult) {
			frame[atReplyFinal] = 1
			copy(frame[atReplyNonce:], a.To.Nonce[:])
			copy(frame[atReplyClient:], a.To.Client[:])
			le.PutUint64(frame[atReplyOp:], a.Commit)
			le.PutUint64(frame[atReplyIncarnation:], a.To.Context.Incarnation)
		}
	}
	return c.buf
}

// AppendEviction appends an eviction. With IncompatibleProtocol it names the one protocol that the server accepts.
func AppendEviction(dst []byte, reason Eviction, accepted Protocol) []byte {
	frame := make([]byte, numberedHeaderSize)
	le.PutUint32(frame[atSize:], numberedHeaderSize)
	frame[atFrameKind] = frameEviction
	frame[atEviction] = uint8(reason)
	if reason == IncompatibleProtocol {
		le.PutUint32(frame[atNewestProtocol:], uint32(accepted))
		le.PutUint32(frame[atOldestProtocol:], uint32(accepted))
	}
	return append(dst, frame...)
}

// AnnouncedProtocol returns the protocol that a numbered frame announces, if it is a login.
// A server reads it before anything else, since the rest of the body depends on it.
func AnnouncedProtocol(frame []byte) (Protocol, bool) {
	if frame[atOperation] != opLogin || len(frame) < numberedHeaderSize+4 {
		return 0, false
	}
	return Protocol(le.Uint32(frame[numberedHeaderSize:])), true
}
