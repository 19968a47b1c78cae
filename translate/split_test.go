package translate

import (
	"bytes"
	"encoding/csv"
	"encoding/json"
	"errors"
	"io"
	"strings"
	"testing"
	"testing/iotest"
	"unicode/utf8"

	"github.com/stretchr/testify/require"
)

// FuzzCSVRecords holds the splitter to the standard writer, however the bytes arrive.
func FuzzCSVRecords(f *testing.F) {
	f.Add("a\r\n\r\nb", `say "hi"`, uint8(0), true)
	f.Add(";\"\n", " ,\"\r", uint8(1), false)
	f.Add("\t|", "\n", uint8(2), false)
	f.Fuzz(func(t *testing.T, a, b string, delimiter uint8, crlf bool) {
		if text := a + " " + b; !utf8.ValidString(text) || strings.Contains(text, "\x00") || len(text) > 1000 {
			t.Skip()
		}
		var file strings.Builder
		var want []string
		for _, fields := range [][]string{{"id", "one", "two"}, {"1", a, b}, {"2", b, a}} {
			start, w := file.Len(), csv.NewWriter(&file)
			w.Comma, w.UseCRLF = rune(csvDelimiters[int(delimiter)%len(csvDelimiters)]), crlf
			require.NoError(t, w.WriteAll([][]string{fields}))
			want = append(want, strings.TrimRight(file.String()[start:], "\r\n"))
		}
		lines, err := NewRecords(iotest.OneByteReader(strings.NewReader(file.String())), "text/csv", UploadQuery{}, testLimits)
		require.NoError(t, err)
		var got []string
		for {
			m, _, err := lines.Next()
			if errors.Is(err, io.EOF) {
				break
			}
			require.NoError(t, err)
			got = append(got, string(m.Payload))
		}
		require.Equal(t, want, got)
	})
}

// FuzzElements holds the reader of arrays to the standard decoder, however the bytes arrive.
func FuzzElements(f *testing.F) {
	f.Add(" [ {\"a\" : \"] \\u00e9\" } ,\r\n 1.50 , [ ] , null ]\n")
	f.Add("[]")
	f.Fuzz(func(t *testing.T, file string) {
		var elements []json.RawMessage
		if json.Unmarshal([]byte(file), &elements) != nil || elements == nil || !utf8.ValidString(file) || len(file) > 1000 {
			t.Skip()
		}
		records, err := NewRecords(iotest.OneByteReader(strings.NewReader(file)), "", UploadQuery{split: splitArray}, testLimits)
		require.NoError(t, err)
		for _, element := range elements {
			var want bytes.Buffer
			require.NoError(t, json.Compact(&want, element))
			m, _, err := records.Next()
			require.NoError(t, err)
			require.Equal(t, want.String(), string(m.Payload))
		}
		_, _, err = records.Next()
		require.Equal(t, io.EOF, err)
	})
}
