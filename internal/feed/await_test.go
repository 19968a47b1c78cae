package feed

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/assert"
)

func TestAnAlarmMovesOnlyToAnEarlierTime(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w, start := sleeper{bell: make(chan struct{}, 1)}, time.Now()
		ringsAfter := func(alarms ...time.Duration) time.Duration {
			for _, alarm := range alarms {
				w.ringBy(time.Now(), start.Add(alarm))
			}
			<-w.bell
			return time.Since(start)
		}
		assert.Equal(t, time.Second, ringsAfter(time.Minute, time.Second, time.Hour))
		assert.Equal(t, time.Hour, ringsAfter(time.Hour))
	})
}

func TestAWatchIsEagerOnlyWhereNobodyWillTellIt(t *testing.T) {
	for name, c := range map[string]struct {
		delay             time.Duration
		changed, notified bool
		want              time.Duration
	}{
		"after a send through the gateway":   {eagerPause, true, true, idlePause},
		"after one that does not show yet":   {idlePause, false, true, eagerPause},
		"after another producer's":           {idlePause, true, false, eagerPause},
		"while nothing happens":              {eagerPause, false, false, 2 * eagerPause},
		"when nothing has happened for long": {idlePause, false, false, idlePause},
	} {
		assert.Equal(t, c.want, nextDelay(c.delay, c.changed, c.notified), name)
	}
}
