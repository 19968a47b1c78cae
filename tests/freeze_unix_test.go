//go:build unix

package tests

import (
	"syscall"

	"github.com/stretchr/testify/require"
)

// freeze stops a process without ending it, so that its connections stay open.
func (p *process) freeze() { require.NoError(p.t, p.running.Process.Signal(syscall.SIGSTOP)) }

func (p *process) thaw() { require.NoError(p.t, p.running.Process.Signal(syscall.SIGCONT)) }
