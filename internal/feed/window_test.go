package feed

import (
	"math"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"iggy-gateway/internal/iggy"
)

const runBytes = 1 << 20

// addRun adds the messages in [from, until), which were stored at a time, and returns the window's generation.
func addRun(ws *windows, w *window, from, until, stored, polledIn uint64) uint64 {
	var messages []iggy.Message
	for offset := from; offset < until; offset++ {
		messages = append(messages, iggy.Message{Offset: offset, Timestamp: stored})
	}
	return ws.add(ws.newRun(w, messages, runBytes, true), polledIn, false)
}

func spans(w *window) (held [][2]uint64) {
	for _, r := range w.runs {
		held = append(held, [2]uint64{r.first(), r.end()})
	}
	return held
}

func TestRunsNeverOverlap(t *testing.T) {
	for name, c := range map[string]struct {
		added   [2]uint64
		want    [][2]uint64
		witness uint64
	}{
		"before all":        {[2]uint64{0, 5}, [][2]uint64{{0, 5}, {10, 20}, {30, 40}}, 39},
		"into a run":        {[2]uint64{5, 15}, [][2]uint64{{5, 10}, {10, 20}, {30, 40}}, 39},
		"within one":        {[2]uint64{12, 15}, [][2]uint64{{10, 20}, {30, 40}}, 39},
		"across a hole":     {[2]uint64{15, 35}, [][2]uint64{{10, 20}, {20, 30}, {30, 40}}, 39},
		"from the witness":  {[2]uint64{39, 42}, [][2]uint64{{10, 20}, {30, 40}, {40, 42}}, 41},
		"above the witness": {[2]uint64{50, 52}, [][2]uint64{{10, 20}, {30, 40}, {50, 52}}, 51},
	} {
		ws, w := newWindows(100*runBytes), &window{}
		generation := addRun(ws, w, 10, 20, 1, 0)
		addRun(ws, w, 30, 40, 1, generation)
		addRun(ws, w, c.added[0], c.added[1], 1, generation)
		assert.Equal(t, c.want, spans(w), name)
		assert.Equal(t, c.witness, w.witness.Offset, name)
		assert.Equal(t, len(c.want), ws.usage()/runBytes, name)
	}
}

func TestHoles(t *testing.T) {
	ws, w := newWindows(100*runBytes), &window{}
	generation := addRun(ws, w, 10, 20, 1, 0)
	addRun(ws, w, 20, 25, 1, generation)
	addRun(ws, w, 30, 40, 1, generation)
	for read, want := range map[[2]uint64][2]uint64{
		{0, 50}:  {0, 10},
		{12, 50}: {25, 30},
		{12, 18}: {20, 20},
		{35, 50}: {40, math.MaxUint64},
	} {
		h := ws.holeIn(w, read[0], read[1])
		assert.Equal(t, want, [2]uint64{h.from, h.until}, read)
	}
}

func TestARunFromBeforeAPurgeIsRefused(t *testing.T) {
	ws, w := newWindows(100*runBytes), &window{}
	old := addRun(ws, w, 10, 20, 1, 0)
	ws.discard(w, old)
	assert.Zero(t, ws.usage())
	current := addRun(ws, w, 10, 20, 2, 0)

	assert.Zero(t, addRun(ws, w, 0, 10, 1, old))
	assert.Zero(t, addRun(ws, w, 0, 10, 1, 0))
	ws.discard(w, old)
	assert.Equal(t, [][2]uint64{{10, 20}}, spans(w))
	assert.Equal(t, current, w.generation)
}

func TestTheRunThatWasReadLongestAgoGoesFirst(t *testing.T) {
	ws, busy, quiet := newWindows(3*runBytes), &window{}, &window{}
	generation := addRun(ws, busy, 0, 1, 1, 0)
	addRun(ws, quiet, 0, 1, 1, 0)
	ws.find(busy, 0)
	addRun(ws, busy, 1, 2, 1, generation)
	assert.Empty(t, spans(quiet))
	assert.Len(t, spans(busy), 2)

	// An encoding counts too, and is made once.
	held, _ := ws.find(busy, 1)
	m := Message{&held.messages[0], held}
	m.Remember(1, make([]byte, runBytes))
	m.Remember(1, []byte("again"))
	require.Len(t, m.Encoded(1), runBytes)
	assert.Nil(t, m.Encoded(2))
	assert.Equal(t, [][2]uint64{{1, 2}}, spans(busy))
}
