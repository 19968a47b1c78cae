package service

import (
	"sync"

	"iggy-gateway/internal/buffer"
	"iggy-gateway/internal/iggy"
)

const (
	// streamMemory is about what one open request takes: its goroutines, its connection's buffers and its reader.
	streamMemory = 20 << 10
	// A reader keeps some state for each partition. For so many, that is as much as another stream.
	partitionsPerStream = 64
)

// A streamOwner is whose open streams are counted together.
type streamOwner struct {
	holder buffer.Holder
	// subject is auth.Principal.Subject, and so is empty unless the caller is one of many people behind one Iggy user.
	subject string
}

// streamLimit bounds the requests that stay open: event streams, waits, uploads and exports.
//
// So that no caller can shut out the others, one user may have three quarters of them, and one person half.
// All people together leave a tenth for the programs that have credentials of their own.
type streamLimit struct {
	limit  int
	memory *buffer.Budget

	mu       sync.Mutex
	open     int
	byHolder map[buffer.Holder]int
	byPerson map[streamOwner]int
}

func newStreamLimit(limit int, memory *buffer.Budget) *streamLimit {
	return &streamLimit{limit: limit, memory: memory, byHolder: map[buffer.Holder]int{}, byPerson: map[streamOwner]int{}}
}

// Open admits so many more, which Close must end.
func (s *streamLimit) Open(owner streamOwner, count int) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	full := s.open+count > s.limit || s.byHolder[owner.holder]+count > max(s.limit*3/4, 1)
	if owner.subject != "" {
		full = full || s.open+count > s.limit-s.limit/10 || s.byPerson[owner]+count > max(s.limit/2, 1)
	}
	if full {
		return iggy.Errorf(iggy.TooManyStreams, "Too many event streams and waiting reads are open. Close some, or raise --max-streams.")
	}
	s.add(owner, count)
	return nil
}

// Close ends what Open admitted.
func (s *streamLimit) Close(owner streamOwner, count int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.add(owner, -count)
}

func (s *streamLimit) add(owner streamOwner, count int) {
	s.open += count
	s.memory.SetAside(count * streamMemory)
	addCount(s.byHolder, owner.holder, count)
	if owner.subject != "" {
		addCount(s.byPerson, owner, count)
	}
}

func addCount[K comparable](counts map[K]int, key K, count int) {
	counts[key] += count
	if counts[key] == 0 {
		delete(counts, key)
	}
}

// Count returns how many are open.
func (s *streamLimit) Count() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.open
}

// StayOpen counts the Session among those that may last: streams, waits, uploads and exports.
func (s *Session) StayOpen() error { return s.countAsStreams(1) }

// countAsStreams raises the number of streams that the Session counts as.
// The gateway's own work is not counted: the configuration bounds it, and callers must not be able to crowd it out.
func (s *Session) countAsStreams(count int) error {
	// A Connection's feed, or its one waiting receive, is no second stream.
	if s.connection != nil && !s.borrowsStream && s.streams == 0 {
		s.borrowsStream = s.connection.streamLent.CompareAndSwap(false, true)
	}
	if s.borrowsStream {
		count--
	}
	if count <= s.streams || s.caller.Own {
		return nil
	}
	if err := s.service.streams.Open(s.streamOwner(), count-s.streams); err != nil {
		return err
	}
	s.streams = count
	return nil
}

func (s *Session) streamOwner() streamOwner { return streamOwner{s.holder, s.caller.Subject()} }
