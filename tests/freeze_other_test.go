//go:build !unix

package tests

func (p *process) freeze() { p.t.Skip("the test needs SIGSTOP") }

func (*process) thaw() {}
