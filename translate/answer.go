package translate

import (
	"bytes"
	"math"
	"net/http"
	"strconv"
	"time"

	"github.com/go-json-experiment/json/jsontext"
)

// An Answer is what a frame gets: a result or a problem. Its other fields stand for the headers of an HTTP reply.
type Answer struct {
	Result  jsontext.Value `json:"result,omitzero"`
	Problem *Problem       `json:"problem,omitzero"`
	// RetryAfter is in seconds.
	RetryAfter float64 `json:"retry_after,omitzero"`
	Replayed   bool    `json:"replayed,omitzero"`
}

// NewRefusal returns the Answer that has a problem. wait is iggy.RetryAfter of its error.
func NewRefusal(problem *Problem, wait time.Duration) Answer {
	answer := Answer{Problem: problem}
	if problem.Status == http.StatusTooManyRequests || problem.Status == http.StatusServiceUnavailable {
		answer.RetryAfter = 1
		if wait > 0 {
			answer.RetryAfter = math.Ceil(wait.Seconds()*1000) / 1000
		}
	}
	return answer
}

// AppendAnswer appends the frame of an Answer, and a newline. Its Result must have none but at its end.
func AppendAnswer(dst, ref []byte, answer *Answer) []byte {
	if answer.Problem != nil {
		dst = trimNewline(AppendJSON(append(appendRef(dst, ref), `"problem":`...), answer.Problem))
	} else {
		dst = append(AppendResultHead(dst, ref), bytes.TrimSpace(answer.Result)...)
	}
	dst = appendRetryAfter(dst, answer.RetryAfter)
	if answer.Replayed {
		dst = append(dst, `,"replayed":true`...)
	}
	return append(dst, "}\n"...)
}

// AppendResultHead appends what comes before the result in its frame, which a brace then ends.
func AppendResultHead(dst, ref []byte) []byte { return append(appendRef(dst, ref), `"result":`...) }

func appendRef(dst, ref []byte) []byte {
	if ref == nil {
		return append(dst, `{"ref":null,`...)
	}
	return append(append(append(dst, `{"ref":`...), ref...), ',')
}

func appendRetryAfter(dst []byte, seconds float64) []byte {
	if seconds == 0 {
		return dst
	}
	return strconv.AppendFloat(append(dst, `,"retry_after":`...), seconds, 'f', -1, 64)
}

// AppendEndFrame appends the last frame of a socket that the gateway ends, and a newline.
func AppendEndFrame(dst []byte, refusal *Answer) []byte {
	dst = trimNewline(AppendJSON(append(dst, `{"event":"end","data":`...), refusal.Problem))
	return append(appendRetryAfter(dst, refusal.RetryAfter), "}\n"...)
}

// A Login is the result of a frame that logs in.
type Login struct {
	// ExpiresIn is in seconds, since the caller's clock may be wrong. It is nil for a credential that does not expire.
	ExpiresIn *float64 `json:"expires_in"`
}

// NewLogin describes a credential. expires is zero for never.
func NewLogin(expires time.Time) Login {
	if expires.IsZero() {
		return Login{}
	}
	return Login{ExpiresIn: new(float64(time.Until(expires).Milliseconds()) / 1000)}
}
