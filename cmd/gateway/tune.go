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
		// The budgets are seldom all full, and what they leave is for connections, stacks and tables. The least that is left
		// for those is the default of --deduplication-memory. With all defaults the limit is 448 MiB, which keeps the process
		// under 512 together with its code and with what a large allocation adds before the collector has run.
		rest := max(cfg.DeduplicationMemory, 64<<20)
		debug.SetMemoryLimit(int64(cfg.MaxMemory + cfg.WindowMemory + cfg.IndexMemory + cfg.IdempotencyMemory + rest))
	}
}
