package middleware

import (
	"bytes"
	"encoding/json"
	"log/slog"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func FuzzAccessLine(f *testing.F) {
	f.Add("/streams/a", "", uint32(0), int64(201), int8(0))
	f.Add("/\"\n\\\xff\u2028<\x00\x7f", "panic:\n\tat \xe2\x82", uint32(1<<32-1), int64(-1), int8(8))
	f.Fuzz(func(t *testing.T, path, failure string, user uint32, number int64, level int8) {
		line := accessLine{
			time: time.Unix(int64(user), number%1e9), level: slog.Level(level), requestID: "id", method: "GET", path: path, remote: "[::1]:1",
			status: number, micros: number / 2, bytes: number / 3, traceID: path[:len(path)/2], code: failure[:len(failure)/2], failure: failure,
			issuer: path, subject: failure,
		}
		if user > 0 {
			line.user = &user
		}
		fields := func(direct bool) (parsed map[string]any) {
			var out bytes.Buffer
			log := AccessLog{Logger: slog.New(slog.NewJSONHandler(&out, nil))}
			if direct {
				log.JSON = &out
			}
			log.write(t.Context(), &line)
			require.Equal(t, out.Len()-1, bytes.IndexByte(out.Bytes(), '\n'))
			require.NoError(t, json.Unmarshal(out.Bytes(), &parsed), out.String())
			return parsed
		}
		require.Equal(t, fields(false), fields(true))
	})
}
