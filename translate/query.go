package translate

import (
	"errors"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"iggy-gateway/internal/auth"
	"iggy-gateway/internal/feed"
	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/spell"
)

// AccessTokenParameter is the query parameter that may carry a scoped token.
const AccessTokenParameter = "access_token"

// LastEventIDParameter is where polyfills of EventSource put Last-Event-ID.
const LastEventIDParameter = "lastEventId"

// topicParameter is the only one that may be repeated.
const topicParameter = "topic"

// QueryRules say which parameters a route takes.
type QueryRules struct {
	Known []string
	// Shared is for a route whose URL other software adds to. An addition is no error there, unless it is
	// nearly one of Known or is one of Reserved: names that a caller would expect the route to act on.
	Shared   bool
	Reserved []string
}

// Query is a request's parameters. Its getters remember the first bad value, for Err.
type Query struct {
	pairs [][2]string
	// additions are the pairs of other software, as they were written.
	additions []string
	err       error
}

// Parse reads a query string, refusing a parameter that is repeated or that the rules do not allow.
func (q *Query) Parse(raw string, rules *QueryRules) error {
	for pair := range strings.SplitSeq(raw, "&") {
		if pair == "" {
			continue
		}
		name, value, _ := strings.Cut(pair, "=")
		name, nameErr := url.QueryUnescape(name)
		value, valueErr := url.QueryUnescape(value)
		known := name == AccessTokenParameter || slices.Contains(rules.Known, name)
		_, repeated := q.Text(name)
		switch {
		case !known && rules.isAddition(name, pair):
			q.additions = append(q.additions, pair)
			continue
		case nameErr != nil || valueErr != nil:
			return iggy.Errorf(iggy.InvalidParameter, "The query has a %% that is not followed by two hex digits. Write a literal one as %%25.")
		case !known:
			return rules.errUnknown(name)
		case repeated && name != topicParameter:
			return iggy.Invalid(iggy.InvalidParameter, name, "is given twice")
		}
		if q.pairs == nil {
			q.pairs = make([][2]string, 0, 4)
		}
		q.pairs = append(q.pairs, [2]string{name, value})
	}
	return nil
}

func (r *QueryRules) isAddition(name, pair string) bool {
	// Additions may be stored, so a token under a wrong name must not pass for one.
	if !r.Shared || slices.Contains(r.Reserved, name) || strings.Contains(pair, "="+auth.ScopedPrefix) {
		return false
	}
	_, nearKnown := spell.NearMiss(name, r.Known)
	return !nearKnown && !isNearToken(name)
}

func isNearToken(name string) bool {
	_, near := spell.NearMiss(name, []string{AccessTokenParameter})
	return near
}

func (r *QueryRules) errUnknown(name string) error {
	advice := "This route takes none; any options go in its JSON body"
	if len(r.Known) > 0 {
		advice = spell.Suggest(name, r.Known)
	}
	if isNearToken(name) {
		advice = "Did you mean " + AccessTokenParameter + "? " + advice
	}
	return iggy.Invalid(iggy.UnknownParameter, shorten(name), "is not a known query parameter. %s", advice)
}

// Additions returns the part of the query that other software wrote, or "".
func (q *Query) Additions() string { return strings.Join(q.additions, "&") }

// Text returns a parameter as it was given.
func (q *Query) Text(name string) (string, bool) {
	for _, pair := range q.pairs {
		if pair[0] == name {
			return pair[1], true
		}
	}
	return "", false
}

// Topics returns the topics that the query lists, of which there must be at least one.
func (q *Query) Topics() ([]iggy.Identifier, error) {
	var topics []iggy.Identifier
	for _, pair := range q.pairs {
		if pair[0] != topicParameter {
			continue
		}
		topic, err := Identifier(topicParameter, pair[1])
		if err != nil {
			return nil, err
		}
		topics = append(topics, topic)
	}
	if len(topics) == 0 {
		return nil, iggy.Invalid(iggy.InvalidParameter, topicParameter, "must be given 1 to %d times, as in topic=orders&topic=payments", feed.MaxCursorTopics)
	}
	return topics, nil
}

// RefuseWithoutTopic is for a query that lists no topic. It fails if there is a parameter that says how to read one.
func (q *Query) RefuseWithoutTopic() error {
	for _, pair := range q.pairs {
		if pair[0] != AccessTokenParameter {
			return iggy.Invalid(iggy.InvalidParameter, pair[0], "is for the topics to follow, and none is given. Add topic=NAME, or leave it out to only send")
		}
	}
	return nil
}

// Flag returns a parameter that is true or false, and false if it is absent.
func (q *Query) Flag(name string) (bool, error) {
	given := parameter(q, name, boolean)
	return orZero(given), q.Err()
}

// Err returns the first value that a getter could not read.
func (q *Query) Err() error { return q.err }

// parameter returns a parsed parameter, or nil if it is absent or bad.
func parameter[T any](q *Query, name string, parse func(string) (T, error)) *T {
	text, ok := q.Text(name)
	if !ok {
		return nil
	}
	value, err := parse(text)
	if err != nil {
		if q.err == nil {
			q.err = iggy.Invalid(iggy.InvalidParameter, name, "%v", err)
		}
		return nil
	}
	return &value
}

var errWhole = errors.New("must be a whole number that is not negative, and not absurdly large")

func whole[T ~int | ~uint32 | ~uint64](text string) (T, error) {
	n, err := strconv.ParseUint(text, 10, 53)
	if err != nil || uint64(T(n)) != n {
		return 0, errWhole
	}
	return T(n), nil
}

func boolean(text string) (bool, error) {
	value, err := strconv.ParseBool(text)
	if err != nil {
		return false, errors.New("must be true or false")
	}
	return value, nil
}

func verbatim(text string) (string, error) { return text, nil }
