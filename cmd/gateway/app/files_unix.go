//go:build unix

package app

import (
	"math"
	"syscall"
)

// openFilesLimit returns the soft limit, which Go's runtime has already raised to the hard one.
func openFilesLimit() int {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return math.MaxInt32
	}
	return int(min(limit.Cur, math.MaxInt32))
}
