package translate

import (
	"bytes"
	"testing"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/stretchr/testify/require"
)

// FuzzFrame requires that any frame can be answered with one line of valid JSON, and that a fault in it is the caller's.
func FuzzFrame(f *testing.F) {
	for _, text := range []string{
		`{"ref":1,"send":{"topic":"orders","idempotency_key":"k","messages":[{"payload_text":"a"}]}}`,
		"\xef\xbb\xbf{\"send\": {\"topic\": 7, \"topic\": null}, \"ref\": {\"a\":\r\n[1, \"b\"]}}\n",
		`{"ref":"\ud800","send":[]}`, "{\"ref\":\"\xff\",\"token\":\"a\\n\"}", `{"ref":-1e5,"authorization":7}`,
		"{\"send\":{\"\xff\":1}}", `{"ref":1,"receive":{}} {}`, `{"ref":12`, `[]`, ``,
	} {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, text []byte) {
		frame, err := ParseFrame(text, StreamVerbs)
		switch {
		case err != nil:
		case frame.Verb.LogsIn():
			var header string
			header, err = frame.Authorization()
			require.NotContains(t, header, "\n")
		default:
			var send SendFrame
			if send, err = ParseSendFrame(nil, frame.Body); err == nil {
				require.True(t, jsontext.Value(send.Body).IsValid(lenient), "%s", send.Body)
			}
		}
		callersFault(t, err)

		answer := Answer{Result: []byte("{}")}
		if err != nil {
			answer = NewRefusal(NewProblem(err, "id"), 0)
		}
		line := AppendAnswer(nil, frame.Ref, &answer)
		require.True(t, jsontext.Value(line).IsValid(), "%s", line)
		require.Equal(t, len(line)-1, bytes.IndexByte(line, '\n'))
	})
}
