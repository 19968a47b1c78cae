package main

import (
	"os"
	"runtime/debug"

	"iggy-gateway/cmd/gateway/app"
)

// ballast is never touched, so it takes no memory. It makes the collector let this much more garbage gather
// between runs: with a live heap of a few megabytes it would otherwise run a hundred times a second under load.
var ballast []byte //nolint:unused // Being reachable is its use.

// tune suits the runtime to the gateway, where the operator has not tuned it.
func tune(cfg *app.Config) {
	if os.Getenv("GOGC") == "" {
		ballast = make([]byte, 20<<20)
	}
	if os.Getenv("GOMEMLIMIT") == "" {
		// The limit is the sum of the memory flags, 448 MiB by default. That leaves 64 of 512 MiB for the program's code,
		// and for large allocations that come before the collector has run.
		// Connections, stacks and tables use what the budgets leave free. So that they always have some room,
		// --deduplication-memory counts as at least 64 MiB.
		rest := max(cfg.DeduplicationMemory, 64<<20)
		debug.SetMemoryLimit(int64(cfg.MaxMemory + cfg.WindowMemory + cfg.IndexMemory + cfg.IdempotencyMemory + rest))
	}
}
