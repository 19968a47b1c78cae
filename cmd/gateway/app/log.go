package app

import (
	"bufio"
	"io"
	"log/slog"
	"sync"
	"time"
)

// logWriter gathers lines for a moment, so that a request does not cost a system call of its own to log.
type logWriter struct {
	mu    sync.Mutex
	out   *bufio.Writer
	timer *time.Timer
}

const logDelay = 50 * time.Millisecond

func newLogger(cfg *Config, out io.Writer) (*slog.Logger, *logWriter) {
	w := &logWriter{out: bufio.NewWriterSize(out, 64<<10)}
	w.timer = time.AfterFunc(logDelay, w.Flush)
	options := &slog.HandlerOptions{Level: cfg.LogLevel}
	if cfg.LogFormat == "text" {
		return slog.New(slog.NewTextHandler(w, options)), w
	}
	return slog.New(slog.NewJSONHandler(w, options)), w
}

func (w *logWriter) Write(line []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(line) > w.out.Available() { // so that no line is split over two writes
		_ = w.out.Flush() // the write below reports the same failure
	}
	if w.out.Buffered() == 0 {
		w.timer.Reset(logDelay)
	}
	return w.out.Write(line)
}

// Flush writes what has gathered.
func (w *logWriter) Flush() {
	w.mu.Lock()
	defer w.mu.Unlock()
	_ = w.out.Flush() // there is nowhere to report a failure to log
}
