package wire

import (
	"errors"
	"fmt"

	"iggy-gateway/internal/iggy"
)

// Offsets in the 256-byte header of 0.9 and later.
const (
	numberedHeaderSize = 256
	atSize             = 48
	atFrameKind        = 60

	atClient    = 128
	atNonce     = 144
	atRequest   = 168
	atOperation = 176
	atSession   = 184
	atCode      = 196
	atContext   = 200

	atReplyNonce       = 128
	atReplyClient      = 160
	atReplyOp          = 176
	atReplyCommit      = 184
	atReplyRequest     = 200
	atReplyOperation   = 208
	atReplyStatus      = 216
	atReplyFinal       = 220
	atReplyIncarnation = 224

	atNewestProtocol = 144
	atOldestProtocol = 148
	atEviction       = 255

	frameRequest  = 5
	frameReply    = 8
	frameEviction = 13

	plainHeaderSize = 8
)

// MaxFrame is the largest request that a numbered server accepts.
const MaxFrame = 64 << 20

// HeaderSize returns the size of a frame's header, the same for requests and replies.
func (v Version) HeaderSize() int {
	if v.Numbered() {
		return numberedHeaderSize
	}
	return plainHeaderSize
}

// ClientID is the name that a client gives itself from 0.9 on.
type ClientID [16]byte

// RequestHeader is what a numbered frame says besides its command. Older versions ignore it.
type RequestHeader struct {
	Client  ClientID
	Session uint64
	Request uint64
	Nonce   [16]byte // 0.10 logins, logouts and metadata writes
	Context Context  // 0.10 partition commands
}

// Eviction is a server's reason for ending a session.
type Eviction uint8

// The reasons.
const (
	NoSession            Eviction = 1
	SessionTooLow        Eviction = 7
	InvalidCredentials   Eviction = 9
	InvalidToken         Eviction = 10
	UserInactive         Eviction = 11
	ClientIDTaken        Eviction = 12
	StaleClient          Eviction = 13
	IncompatibleProtocol Eviction = 14
	MalformedLogin       Eviction = 15
)

// ReplyHeader is the head of a reply or an eviction.
type ReplyHeader struct {
	BodySize int
	Status   iggy.Status
	Request  uint64
	Commit   uint64

	Eviction       Eviction
	Oldest, Newest Protocol // with IncompatibleProtocol
}

// ErrMissing is what DecodeReply returns for the empty success that means "not found".
var ErrMissing = errors.New("not found")

// AppendRequest appends a whole request frame to dst. On an error dst is returned as it was.
func AppendRequest(dst []byte, v Version, h *RequestHeader, cmd Command) ([]byte, error) {
	spec := cmd.Spec()
	if !spec.In(v) {
		return dst, fmt.Errorf("dialect %s has no command %s", v.Dialect(), spec.Name)
	}
	start := len(dst)
	c := coder{v: v, buf: dst}
	c.skip(v.HeaderSize())
	cmd.request(&c)
	bodySize := len(c.buf) - start - v.HeaderSize()
	if v <= V07 && bodySize < spec.shortest {
		c.skip(spec.shortest - bodySize)
	}
	frame := c.buf[start:]
	if v.Numbered() && len(frame) > MaxFrame {
		c.failf("a frame of %d bytes is too large", len(frame))
	}
	if c.err != nil {
		return dst, fmt.Errorf("encoding %s: %w", spec.Name, c.err)
	}

	if !v.Numbered() {
		le.PutUint32(frame, uint32(len(frame)-4))
		le.PutUint32(frame[4:], spec.Code)
		return c.buf, nil
	}
	le.PutUint32(frame[atSize:], uint32(len(frame)))
	frame[atFrameKind] = frameRequest
	copy(frame[atClient:], h.Client[:])
	le.PutUint64(frame[atRequest:], h.Request)
	frame[atOperation] = spec.operation(v)
	le.PutUint64(frame[atSession:], h.Session)
	if spec.Operation == opRead {
		le.PutUint32(frame[atCode:], spec.Code)
	}
	if v >= V010 {
		copy(frame[atNonce:], h.Nonce[:])
		le.PutUint64(frame[atContext:], h.Context.Incarnation)
		le.PutUint64(frame[atContext+8:], h.Context.OwnerGeneration)
		le.PutUint64(frame[atContext+16:], h.Context.MetadataOp)
	}
	return c.buf, nil
}

// ParseReplyHeader reads a header of v.HeaderSize() bytes.
func ParseReplyHeader(v Version, b []byte) (ReplyHeader, error) {
	var h ReplyHeader
	if !v.Numbered() {
		h.Status, h.BodySize = iggy.Status(le.Uint32(b)), int(le.Uint32(b[4:]))
	} else {
		h.BodySize = int(le.Uint32(b[atSize:])) - numberedHeaderSize
		switch b[atFrameKind] {
		case frameReply:
			h.Status = iggy.Status(le.Uint32(b[atReplyStatus:]))
			h.Request = le.Uint64(b[atReplyRequest:])
			h.Commit = le.Uint64(b[atReplyCommit:])
		case frameEviction:
			h.Eviction = Eviction(b[atEviction])
			h.Oldest, h.Newest = Protocol(le.Uint32(b[atOldestProtocol:])), Protocol(le.Uint32(b[atNewestProtocol:]))
			if h.Eviction == 0 {
				return h, errors.New("an eviction gives no reason")
			}
		default:
			return h, fmt.Errorf("%d is not a kind of reply", b[atFrameKind])
		}
	}
	switch {
	case h.BodySize < 0:
		return h, errors.New("a reply is smaller than its header")
	case h.BodySize > 0 && (h.Status != 0 || h.Eviction != 0):
		return h, errors.New("a refusal has a body")
	}
	return h, nil
}

// DecodeReply fills cmd from the body of a reply whose header had no status.
// From 0.9 on the body can hold a refusal too, which is returned as the status.
func DecodeReply(v Version, cmd Command, body []byte) (iggy.Status, error) {
	spec := cmd.Spec()
	if len(body) == 0 && spec.emptyIsMissing {
		return 0, ErrMissing
	}
	c := coder{v: v, decoding: true, buf: body}
	if v.Numbered() && spec.hasResult() {
		var status iggy.Status
		c.result(&status)
		if status != 0 && c.err == nil && len(c.buf) == 0 {
			return status, nil
		} else if status != 0 {
			c.failf("a refusal has a body")
		}
	}
	cmd.reply(&c)
	if c.err == nil && len(c.buf) > 0 && spec != getStats { // releases add to the statistics
		c.failf("%d bytes follow the reply", len(c.buf))
	}
	if c.err != nil {
		return 0, fmt.Errorf("decoding the reply to %s: %w", spec.Name, c.err)
	}
	return 0, nil
}

// result is a count of failures, 0 or 1, and then the failure's index and status.
func (c *coder) result(status *iggy.Status) {
	failed := c.flag(*status != 0)
	c.skip(3)
	if failed {
		c.skip(4)
		c.u32((*uint32)(status))
		if *status == 0 {
			c.failf("a failure has no status")
		}
	}
}

// Probe returns the one write that 0.9 and later read as a ping, and older servers as a ping
// and a second request with surplus bytes. Their answers tell the generations apart.
func Probe() []byte {
	probe := make([]byte, numberedHeaderSize)
	le.PutUint32(probe, 4)
	le.PutUint32(probe[4:], ping.Code)
	le.PutUint32(probe[8:], numberedHeaderSize-12)
	le.PutUint32(probe[12:], 20) // "get me"
	le.PutUint32(probe[atSize:], numberedHeaderSize)
	probe[atFrameKind] = frameRequest
	probe[atClient] = 1
	probe[atOperation] = opRead
	le.PutUint32(probe[atCode:], ping.Code)
	return probe
}
