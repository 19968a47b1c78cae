package translate

import (
	"encoding/base64"

	"iggy-gateway/internal/iggy"
)

// A raw body of Limits.BodyBytes is longer than that as JSON. So that every message which the gateway has accepted can
// be imported or dead-lettered, a body or a line that holds a single message is measured by its payload instead.

// MessageBytes bounds the JSON of a single message: the largest payload in base64, with the most that can surround it.
func (l *Limits) MessageBytes() int {
	return base64.StdEncoding.EncodedLen(l.BodyBytes) + maxHeaderText
}

// Admits reports whether JSON of this size may hold these messages.
func (l *Limits) Admits(size int, messages ...iggy.Message) bool {
	return size <= l.BodyBytes || len(messages) == 1 && len(messages[0].Payload) <= l.BodyBytes
}

// FormatFor returns the format in which to give a message to a reader who prefers one.
// That is base64 for a text whose escapes would make it too long to be sent again.
func (l *Limits) FormatFor(m *iggy.Message, preferred Format, framing Framing) Format {
	const longestEscape = len(`\u0000`)
	room := base64.StdEncoding.EncodedLen(l.BodyBytes)
	if len(m.Payload) <= room/longestEscape || escapedLength(m.Payload) <= room || givenAsJSON(m.Payload, preferred, framing) {
		return preferred
	}
	return Base64
}

// escapedLength returns the length of text as the content of a JSON string.
func escapedLength(text []byte) int {
	length := len(text) + unicodeBreaksGrowth(text)
	for _, c := range text {
		switch {
		case c == '"', c == '\\', c == '\b', c == '\f', c == '\n', c == '\r', c == '\t':
			length++
		case c < ' ':
			length += len(`u0000`)
		}
	}
	return length
}
