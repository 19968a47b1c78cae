package main

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// Iggy serves all HTTP on its first thread, and gives each partition to a thread by a hash of its ids. Where the two are
// the same, that thread does all the work, and batches are much slower. Ids are reused, so a benchmark that deletes and
// creates one topic would measure one of the two cases by chance.

// findPlacements returns a topic whose partition is on the HTTP thread, and one whose partition is not.
// It returns fewer if the server has one thread, or runs on another machine.
func (r *rig) findPlacements() ([]string, error) {
	const attempts = 10
	probe := workload{count: 100, size: 1000, callers: 8}
	topics := map[bool]string{}
	for i := 0; i < attempts && len(topics) < 2; i++ {
		topic, err := r.newTopic(1)
		if err != nil {
			return nil, err
		}
		firstBefore, othersBefore := shardSeconds(r.serverPID)
		if _, err := r.measure(r.throughIggyHTTP, probe, topic); err != nil {
			return nil, err
		}
		first, others := shardSeconds(r.serverPID)
		const idleShare = 0.07
		topics[others-othersBefore <= idleShare*(first-firstBefore)] = topic
	}
	return slices.Collect(maps.Values(topics)), nil
}

// shardSeconds returns the CPU time of a server's first shard, and that of all its others.
func shardSeconds(pid int) (first, others float64) {
	threads, _ := filepath.Glob(fmt.Sprintf("/proc/%d/task/*", pid)) // the pattern is valid
	for _, thread := range threads {
		name, _ := os.ReadFile(filepath.Join(thread, "comm"))
		switch {
		case string(name) == "shard-0\n":
			first += cpuSecondsAt(thread)
		case strings.HasPrefix(string(name), "shard-"):
			others += cpuSecondsAt(thread)
		}
	}
	return first, others
}
