package translate

import (
	"bytes"
	"net/url"
	"regexp"
	"strings"
)

const (
	cloudEventMediaType      = "application/cloudevents+json"
	cloudEventBatchMediaType = "application/cloudevents-batch+json"
	// attributePrefix begins the headers that hold the attributes of a CloudEvent in binary mode.
	attributePrefix = "ce-"
)

func isCloudEvent(headers map[string]string) bool {
	return headers[attributePrefix+"specversion"] != ""
}

// decodeAttribute undoes the encoding of CloudEvents' HTTP binding. Many SDKs apply none, so a value with a stray % stays as it is.
func decodeAttribute(value string) string {
	value = Unquote(value)
	if decoded, err := url.PathUnescape(value); err == nil {
		return decoded
	}
	return value
}

var (
	quotedString = regexp.MustCompile(`^"(?:[^"\\]|\\.)*"$`)
	quotedPair   = regexp.MustCompile(`\\(.)`)
)

// Unquote returns the content of a header's value that is one quoted string (RFC 9110), and any other as it is.
func Unquote(value string) string {
	if !strings.HasPrefix(value, `"`) || !quotedString.MatchString(value) {
		return value
	}
	return quotedPair.ReplaceAllString(value[1:len(value)-1], "$1")
}

// structuredCloudEvent returns, in structured mode, the event without data that came with these headers.
func structuredCloudEvent(headers map[string]string) []byte {
	attributes := map[string]string{}
	for name, value := range headers {
		if attribute, is := strings.CutPrefix(name, attributePrefix); is {
			attributes[attribute] = value
		}
	}
	if mediaType, given := headers[contentTypeHeader]; given {
		attributes["datacontenttype"] = mediaType
	}
	return bytes.TrimSpace(AppendJSON(nil, attributes))
}
