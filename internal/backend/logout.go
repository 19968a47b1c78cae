package backend

import (
	"context"
	"time"

	"iggy-gateway/internal/wire"
)

// logoutTimeout bounds one logout, and so how long a silent server can hold up a shutdown.
const logoutTimeout = 5 * time.Second

// logOut ends the link's session and closes the link.
//
// Closing alone is not enough. A 0.10 session outlives its connection, and 0.9 drops most of a burst of disconnects,
// whose group members then keep their partitions for good. So logouts take turns, and each waits for its answer.
func (l *link) logOut() {
	timeout := min(logoutTimeout, l.backend.cfg.Timeout)
	for giveUp := time.Now().Add(timeout); l.loggingIn() && time.Now().Before(giveUp); {
		time.Sleep(time.Millisecond)
	}
	if l.loggingIn() {
		l.fail(errRetired)
	}
	if l.alive() && l.established.Load() && l.server.version.Numbered() && !l.borrowed {
		l.endSession(timeout)
	}
	l.retire()
}

func (l *link) loggingIn() bool { return l.load() > 0 && !l.established.Load() }

func (l *link) endSession(timeout time.Duration) {
	if l.node.logouts.enter(context.Background(), timeout) != nil {
		l.fail(errRetired)
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), timeout)
	defer cancel()
	l.sendLogout(ctx)
	l.node.logouts.leave(ctx.Err() == nil)
	if ctx.Err() != nil {
		l.fail(errRetired)
	}
}

// sendLogout repeats a logout until the server takes it, the link breaks or ctx ends.
func (l *link) sendLogout(ctx context.Context) {
	if l.session.metadata.acquire(ctx) != nil {
		return
	}
	defer l.session.metadata.release()
	r := &request{cmd: &wire.Logout{}, header: wire.RequestHeader{Nonce: nonce()}}
	for pause := firstPause; ; pause = nextPause(pause) {
		status, _ := l.exchange(ctx, r) // the link closes either way
		if !transient(status) || sleep(ctx, pause) != nil {
			return
		}
		r.numbered = true
	}
}
