package main

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"net"
	"net/http"
	"strconv"
	"time"

	"github.com/gorilla/websocket"
)

// eventStream is read without an http.Client, whose goroutines would take the servers' share of the machine.
type eventStream struct {
	conn net.Conn
	// next returns a line or a frame, which is valid until the next call.
	next func() ([]byte, error)
}

// awaitFrame sends a frame, and reads until one has a text.
func awaitFrame(conn *websocket.Conn, frame, text string) error {
	err := conn.WriteMessage(websocket.TextMessage, []byte(frame))
	for got := []byte(nil); err == nil && !bytes.Contains(got, []byte(text)); {
		_, got, err = conn.ReadMessage()
	}
	return err
}

func (s *feedServer) openAsSocket(audience string) (*eventStream, error) {
	conn, err := s.openSocket(audience)
	if err != nil {
		return nil, err
	}
	var frame bytes.Buffer
	return &eventStream{conn.NetConn(), func() ([]byte, error) {
		_, content, err := conn.NextReader()
		if err != nil {
			return nil, err
		}
		frame.Reset()
		_, err = frame.ReadFrom(content)
		return frame.Bytes(), err
	}}, nil
}

func (s *feedServer) open(audience string, asSocket bool) (*eventStream, error) {
	if asSocket {
		return s.openAsSocket(audience)
	}
	eventsURL, authorization, err := s.subscribe(audience)
	if err != nil {
		return nil, err
	}
	request, err := http.NewRequest(http.MethodGet, eventsURL, nil)
	if err != nil {
		return nil, err
	}
	if authorization != "" {
		request.Header.Set("Authorization", authorization)
	}
	conn, err := net.Dial("tcp", request.Host)
	if err != nil {
		return nil, err
	}
	if err := errors.Join(conn.SetDeadline(time.Now().Add(2*time.Minute)), request.Write(conn)); err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	response, err := http.ReadResponse(bufio.NewReader(conn), request) //nolint:bodyclose // The connection is closed instead.
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s: %s", eventsURL, response.Status)
	}
	if err != nil {
		return nil, errors.Join(err, conn.Close())
	}
	lines := bufio.NewReader(response.Body)
	return &eventStream{conn, func() ([]byte, error) { return lines.ReadSlice('\n') }}, nil
}

func (e *eventStream) delays(origin time.Time, count int) ([]time.Duration, error) {
	delays := make([]time.Duration, 0, count)
	var rest []byte
	for len(delays) < count {
		// One frame of Centrifugo's can have several messages.
		var isMessage bool
		if _, rest, isMessage = bytes.Cut(rest, []byte(dueField)); !isMessage {
			var err error
			if rest, err = e.next(); err != nil {
				return nil, fmt.Errorf("a stream got %d of %d messages: %w", len(delays), count, err)
			}
			continue
		}
		digits, _, _ := bytes.Cut(rest, []byte(","))
		due, err := strconv.ParseInt(string(digits), 10, 64)
		if err != nil {
			return nil, err
		}
		delays = append(delays, time.Since(origin)-time.Duration(due))
	}
	return delays, nil
}
