package queue

import (
	"bytes"
	"context"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"iggy-gateway/internal/backend"
	"iggy-gateway/internal/feed"
	"iggy-gateway/internal/iggy"
)

// deadPartition is the one partition of a dead-letter topic.
const deadPartition = 0

// The headers that a dead letter has besides its message's.
const (
	partitionHeader = "dead-letter-partition"
	offsetHeader    = "dead-letter-offset"
	attemptsHeader  = "dead-letter-attempts"
	errorHeader     = "dead-letter-error"
)

func isDeadLetterHeader(f iggy.Field) bool {
	return f.Key == partitionHeader || f.Key == offsetHeader || f.Key == attemptsHeader || f.Key == errorHeader
}

// deadLetter returns a copy of a message, with the headers that say where it came from and why.
// If its own headers cannot be read, or leave no room, it keeps them as they are.
func deadLetter(partition uint32, m *iggy.Message, attempts uint32, why string) iggy.Message {
	letter := iggy.Message{ID: m.ID, Origin: m.Origin, RawHeaders: bytes.Clone(m.RawHeaders), Payload: bytes.Clone(m.Payload)}
	for _, header := range m.Headers {
		letter.Headers = append(letter.Headers, iggy.Field{Key: strings.Clone(header.Key), Kind: header.Kind, Value: bytes.Clone(header.Value)})
	}
	explained := letter
	explained.Headers = append(slices.DeleteFunc(slices.Clone(letter.Headers), isDeadLetterHeader),
		iggy.StringField(partitionHeader, strconv.FormatUint(uint64(partition), 10)),
		iggy.StringField(offsetHeader, strconv.FormatUint(m.Offset, 10)),
		iggy.StringField(attemptsHeader, strconv.FormatUint(uint64(attempts), 10)),
		iggy.StringField(errorHeader, shortened(why, iggy.MaxName)),
	)
	if len(m.RawHeaders) > 0 || explained.HeadersSize() > backend.MaxHeaders {
		return letter
	}
	return explained
}

// originalOf undoes deadLetter, but for the timestamp. The result points into the letter.
func originalOf(letter *iggy.Message) (partition uint32, original iggy.Message) {
	number := func(key string, bits int, otherwise uint64) uint64 {
		header, _ := iggy.FindField(letter.Headers, key)
		if n, err := strconv.ParseUint(string(header.Value), 10, bits); err == nil {
			return n
		}
		return otherwise
	}
	original = *letter
	original.Offset = number(offsetHeader, 63, letter.Offset)
	original.Headers = slices.DeleteFunc(slices.Clone(letter.Headers), isDeadLetterHeader)
	return uint32(number(partitionHeader, 32, deadPartition)), original
}

// A burial is the taker that makes one send of dead letters.
type burial struct {
	why     string
	letters []iggy.Message
	bytes   int
	changes changes
}

func (b *burial) Room() int {
	const mostBytes = 1 << 20
	return mostBytes - b.bytes
}

// Reserve allows all: a queue has one burial at a time.
func (b *burial) Reserve(int) error { return nil }

func (b *burial) take(h held, partition uint32, m feed.Message) (bool, error) {
	if len(b.letters) > 0 && m.Size() > b.Room() {
		return false, nil
	}
	original := *m.Message
	if h.track.id == redriveTrack {
		partition, original = originalOf(m.Message)
	}
	letter := deadLetter(partition, &original, h.attempts, b.why)
	b.letters, b.bytes = append(b.letters, letter), b.bytes+letter.Size()
	b.changes = append(b.changes, section{track: h.track.id, era: h.era, finished: spans{{h.Offset, h.Offset + 1}}})
	return true, nil
}

// bury stores items' messages as dead letters, and only then finishes them. The caller holds book.burying.
func (q *Queue) bury(ctx context.Context, items []held, why string) error {
	ctx = context.WithoutCancel(ctx) // or a letter might be stored, and its message not finished
	for items = q.unfinished(items); len(items) > 0; {
		batch := &burial{why: why}
		left, err := q.fetch(ctx, items, batch)
		if err != nil || len(batch.letters) == 0 {
			return err
		}
		if err := q.sendLetters(ctx, batch.letters); err != nil {
			return q.explainRights(err)
		}
		if err := q.store(ctx, batch.changes); err != nil {
			return afterLetters(err)
		}
		q.service.report(DeadLettered, len(batch.letters))
		items = left
	}
	return nil
}

// afterLetters keeps a failure from saying that nothing was written.
func afterLetters(err error) error {
	if !iggy.Transient(err) || iggy.InDoubt(err) {
		return err
	}
	return iggy.Errorf(iggy.OutcomeUnknown, "Dead letters were stored, but Iggy failed before their messages were finished. Repeat the request.").Because(err)
}

func (q *Queue) sendLetters(ctx context.Context, letters []iggy.Message) error {
	ref := q.deadRef()
	_, err := q.client.SendDurably(ctx, ref, deadPartition, letters)
	switch iggy.CodeOf(err) {
	case iggy.TopicNotFound: // somebody has deleted it
		if err := q.client.CreateCompanion(ctx, ref.Stream, backend.Companion{Name: q.DeadLetterTopic, Partitions: 1}); err != nil {
			return err
		}
		_, err = q.client.SendDurably(ctx, ref, deadPartition, letters)
	case iggy.NotSupported: // a server that a repeated id could stop
		for i := range letters {
			letters[i].ID, letters[i].Minted = iggy.MessageID(uuid.New()), true
		}
		_, err = q.client.SendDurably(ctx, ref, deadPartition, letters)
	}
	if err == nil {
		q.service.feeds.Notify(ref)
	}
	return err
}

// buryDoomed dead-letters the messages whose last lease ran out, unless another request is at it.
func (q *Queue) buryDoomed(ctx context.Context) error {
	const mostAtOnce, pauseAfterFailure = 1000, time.Second
	b := q.book
	due := func(l *ledger) bool { return len(l.doomed) > 0 && time.Now().After(b.buryAfter) }
	if !ask(b, due) || !b.burying.Try() {
		return nil
	}
	defer b.burying.Release()
	items := ask(b, func(l *ledger) (items []held) {
		doomed := slices.SortedFunc(maps.Keys(l.doomed), func(a, b *item) int { return oldestFirst(a.Mark, b.Mark) })
		for _, it := range doomed[:min(len(doomed), mostAtOnce)] {
			items = append(items, hold(it))
		}
		return items
	})
	err := q.bury(ctx, items, "no attempt is left: the last lease ran out, or max_attempts was lowered")
	if err != nil && iggy.CodeOf(err) != iggy.Forbidden {
		b.with(func(*ledger) { b.buryAfter = time.Now().Add(pauseAfterFailure) })
		q.service.cfg.Logger.Warn("cannot store a dead letter; it will be tried again", "queue", q.Name, "error", err)
	}
	return err
}

// deadLetters returns the offsets of the dead letters that have not been redriven.
func (q *Queue) deadLetters(ctx context.Context) (span, source, error) {
	q.dead = nil // it may be from before this request's own letters
	if err := q.checkTrack(ctx, redriveTrack); err != nil {
		return span{}, source{}, err
	}
	from, err := q.sourceOf(ctx, redriveTrack)
	if err != nil || from.partition == nil {
		return span{}, from, err
	}
	p := from.partition
	redriven := ask(q.book, func(l *ledger) uint64 { return l.track(redriveTrack).redriven })
	return span{min(max(redriven, p.Oldest()), p.End()), p.End()}, from, nil
}

// Redrive hands the oldest dead letters to this queue again, each with all its attempts. It returns how many.
// They are delivered from the dead-letter topic, so nothing is copied, and the topic's other readers see nothing.
func (q *Queue) Redrive(ctx context.Context, most uint64) (uint64, error) {
	if err := q.open(ctx); err != nil {
		return 0, err
	}
	b := q.book
	if err := b.burying.Queue(ctx); err != nil {
		return 0, err
	}
	defer b.burying.Release()
	letters, from, err := q.deadLetters(ctx)
	count := min(letters.until-letters.from, most)
	if err != nil || count == 0 {
		return 0, err
	}
	last, err := from.markAt(ctx, letters.from+count-1)
	if err != nil {
		return 0, err
	}
	change := ask(b, func(l *ledger) section {
		t := l.track(redriveTrack)
		t.restOn(last)
		return section{track: t.id, era: t.era, redriven: last.Offset + 1}
	})
	if err := q.store(ctx, []section{change}); err != nil {
		return 0, err
	}
	q.service.report(Redriven, int(count))
	return count, nil
}
