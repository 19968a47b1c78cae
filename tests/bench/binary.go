package main

import (
	"bufio"
	"crypto/rand"
	"fmt"
	"io"
	mathrand "math/rand/v2"
	"net"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/wire"
)

// native is a caller of the bare protocol: a connection with one request at a time, whose replies are not decoded.
type native struct {
	conn   net.Conn
	in     *bufio.Reader
	header wire.RequestHeader
	frame  []byte
}

func (n *native) exchange(cmd wire.Command) (head wire.ReplyHeader, body []byte, err error) {
	if n.frame, err = wire.AppendRequest(n.frame[:0], wire.V09, &n.header, cmd); err == nil {
		_, err = n.conn.Write(n.frame)
	}
	n.header.Request++
	read := func(size int) {
		n.frame = append(n.frame[:0], make([]byte, size)...)
		if err == nil {
			_, err = io.ReadFull(n.in, n.frame)
		}
	}
	read(wire.V09.HeaderSize())
	if err == nil {
		head, err = wire.ParseReplyHeader(wire.V09, n.frame)
	}
	read(max(head.BodySize, 0))
	return head, n.frame, err
}

func (r *rig) logIn() (*native, error) {
	conn, err := net.Dial("tcp", r.TCP)
	if err != nil {
		return nil, err
	}
	n := &native{conn: conn, in: bufio.NewReader(conn)}
	_, _ = rand.Read(n.header.Client[:]) // never fails
	login := &wire.LoginWithToken{Greeting: wire.Greeting{Protocol: wire.Protocol09, SDK: "bench", SDKVersion: "1"}, Token: r.accessToken}
	for status := iggy.StatusNotCommitted; status != 0 && err == nil; {
		var body []byte
		n.header.Request = 0
		if _, body, err = n.exchange(login); err == nil {
			status, err = wire.DecodeReply(wire.V09, login, body)
		}
	}
	n.header.Session = login.Reply.Session
	return n, err
}

func (r *rig) throughBinary(w workload, topic string) (measurement, error) {
	stream, _ := iggy.Name(r.stream) // both are made here
	name, _ := iggy.Name(topic)
	ref := iggy.TopicRef{Stream: stream, Topic: name}
	messages := make([]iggy.Message, w.count)
	for i := range messages {
		messages[i].Payload = randomPayload(w.size)
	}
	callers := make([]*native, w.callers)
	for i := range callers {
		var err error
		if callers[i], err = r.logIn(); err != nil {
			return measurement{}, fmt.Errorf("logging in: %w", err)
		}
		defer callers[i].conn.Close()
	}
	var succeeded, refused atomic.Int64
	var all errgroup.Group
	deadline := time.Now().Add(r.Duration)
	for _, caller := range callers {
		all.Go(func() error {
			err := caller.conn.SetDeadline(deadline.Add(10 * time.Second))
			for err == nil && time.Now().Before(deadline) {
				var cmd wire.Command = &wire.Send{Topic: ref, Partitioning: iggy.Partitioning{Kind: iggy.ByPartition}, Messages: messages}
				if w.read() {
					start := iggy.Start{Kind: iggy.AtOffset, Value: mathrand.Uint64N(uint64(w.among - w.count + 1))}
					cmd = &wire.Poll{Place: wire.Place{Topic: ref}, Start: start, Count: uint32(w.count)}
				}
				var head wire.ReplyHeader
				if head, _, err = caller.exchange(cmd); head.Status == 0 && (!w.read() || head.BodySize > w.count*w.size) {
					succeeded.Add(1)
				} else {
					refused.Add(1)
				}
			}
			return err
		})
	}
	err := all.Wait()
	return measurement{succeeded: int(succeeded.Load()), refused: int(refused.Load())}, err
}
