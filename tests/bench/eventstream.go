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
)

// eventStream is read without an http.Client, whose goroutines would take the servers' share of the machine.
type eventStream struct {
	conn  net.Conn
	lines *bufio.Reader
}

func (s *feedServer) open(audience string) (*eventStream, error) {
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
	return &eventStream{conn, bufio.NewReader(response.Body)}, nil
}

func (e *eventStream) delays(origin time.Time, count int) ([]time.Duration, error) {
	delays := make([]time.Duration, 0, count)
	for len(delays) < count {
		line, err := e.lines.ReadSlice('\n')
		if err != nil {
			return nil, fmt.Errorf("a stream got %d of %d messages: %w", len(delays), count, err)
		}
		_, rest, isMessage := bytes.Cut(line, []byte(dueField))
		if !isMessage {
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
