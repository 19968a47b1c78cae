// Package contain keeps a panic from spreading beyond the work that raised it.
//
// net/http does that for a handler's own goroutine. Work that several requests share has to do it itself:
// a panic would otherwise end the process, or leave the others waiting for a result that never comes.
package contain

import (
	"fmt"
	"log/slog"
	"runtime/debug"
)

// Panic is a recovered panic. Callers see it as an internal error, and the log has its stack.
type Panic struct{ description string }

func (p *Panic) Error() string { return p.description }

// Into must be deferred. It turns a panic into the function's error.
func Into(err *error) {
	if value := recover(); value != nil {
		*err = &Panic{fmt.Sprintf("panic: %v\n%s", value, debug.Stack())}
	}
}

// Call returns what work does, or a *Panic.
func Call[T any](work func() (T, error)) (result T, err error) {
	defer Into(&err)
	return work()
}

// Do returns what work does, or a *Panic.
func Do(work func() error) (err error) {
	defer Into(&err)
	return work()
}

// Logged runs work that no request waits for, so that only the log can tell of a panic.
func Logged(logger *slog.Logger, work func()) {
	err := Do(func() error {
		work()
		return nil
	})
	if err != nil {
		logger.Error("background work failed", "error", err)
	}
}
