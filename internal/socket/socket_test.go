package socket

import (
	"bytes"
	"crypto/rand"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

func pair(t *testing.T) (near, far *Conn) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer listener.Close()
	dialled, err := net.Dial("tcp", listener.Addr().String())
	require.NoError(t, err)
	accepted, err := listener.Accept()
	require.NoError(t, err)
	t.Cleanup(func() { _, _ = dialled.Close(), accepted.Close() })
	return New(dialled.(*net.TCPConn)), New(accepted.(*net.TCPConn))
}

// FuzzWrites holds any mix of writes, joins and flushes to what a plain connection does: every byte arrives, in order.
func FuzzWrites(f *testing.F) {
	const join, flush = 0, 1
	f.Add([]byte{join, 16, 200, flush, join, 2, flush, join, 255, 2, join, join, 3, join, 4, flush, flush, join})
	f.Add(bytes.Repeat([]byte{120, 3}, 30)) // more than the socket takes at once
	source := make([]byte, 255*255*16)
	_, _ = rand.Read(source)
	f.Fuzz(func(t *testing.T, steps []byte) {
		near, far := pair(t)
		require.NoError(t, near.SetWriteBuffer(128<<10))
		arrived := make(chan []byte)
		go func() {
			all, err := io.ReadAll(far)
			assert.NoError(t, err)
			arrived <- all
		}()
		var want []byte
		for _, step := range append(steps[:min(len(steps), 64):min(len(steps), 64)], flush) {
			switch step {
			case join:
				near.Join()
			case flush:
				require.NoError(t, near.Flush())
			default:
				p := bytes.Clone(source[:(int(step)-2)*int(step)*16])
				want = append(want, p...)
				n, err := near.Write(p)
				require.NoError(t, err)
				require.Equal(t, len(p), n)
				clear(p)
			}
		}
		require.NoError(t, near.CloseWrite())
		require.True(t, bytes.Equal(want, <-arrived))
	})
}

// net/http tells a caller who left from a bad request by the type and the Op of an error.
func TestFailuresAreThoseOfAPlainConnection(t *testing.T) {
	causes := map[string]func(near, far *Conn){
		"deadline": func(near, _ *Conn) { _ = near.SetDeadline(time.Now().Add(10 * time.Millisecond)) },
		"closed":   func(near, _ *Conn) { _ = near.Close() },
		"ended":    func(_, far *Conn) { _ = far.Close() },
		"reset":    func(_, far *Conn) { _, _ = far.SetLinger(0), far.Close() },
	}
	for name, cause := range causes {
		failures := func(wrapped bool) (texts []string) {
			near, far := pair(t)
			conn := net.Conn(near.TCPConn)
			if cause(near, far); wrapped {
				conn = near
			}
			p := make([]byte, 8<<10)
			_, readErr := conn.Read(p)
			var writeErr error
			for writeErr == nil {
				_, writeErr = conn.Write(p)
			}
			if op, ok := readErr.(*net.OpError); ok { //nolint:errorlint // As net/http does it.
				texts = append(texts, op.Op, op.Err.Error())
				assert.Equal(t, name == "deadline", os.IsTimeout(op))
			} else {
				assert.Equal(t, io.EOF, readErr)
			}
			return append(texts, writeErr.(*net.OpError).Op) //nolint:errorlint // Likewise.
		}
		assert.Equal(t, failures(false), failures(true), name)
	}
}
