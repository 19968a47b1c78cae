package middleware

import "iggy-gateway/internal/listen"

// ResetUnlessFinished is for a reply of unknown length that must not pass for whole if it is cut short.
//
// Over HTTP/1.0, which nginx speaks to its upstreams by default, such a reply ends when the connection closes. So until
// the handler returns, closing resets the connection instead. The system does that too if the process is killed.
func (x *Exchange) ResetUnlessFinished() {
	conn, known := listen.ConnOf(x.request.Context())
	if known && !x.request.ProtoAtLeast(1, 1) && conn.SetLinger(0) == nil {
		x.resetting = conn
	}
}

// endResetting resets the connection of a reply that has failed, and lets that of a whole one close in order.
func (x *Exchange) endResetting(failed bool) {
	switch {
	case x.resetting == nil:
	case failed:
		_ = x.resetting.Close() // beneath TLS, which would announce an orderly end
	default:
		_ = x.resetting.SetLinger(-1) // fails only on a closed connection
	}
}
