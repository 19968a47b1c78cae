package main

import (
	"bytes"
	"fmt"
	"os"
	"regexp"
	"strconv"
	"strings"
)

// These read /proc, and give 0 for a process that it does not have.

func cpuSeconds(pids ...int) (sum float64) {
	for _, pid := range pids {
		sum += cpuSecondsAt(fmt.Sprint("/proc/", pid))
	}
	return sum
}

func cpuSecondsAt(folder string) float64 {
	const ticksPerSecond = 100
	stat, err := os.ReadFile(folder + "/stat")
	if err != nil {
		return 0
	}
	fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+2:]))
	user, _ := strconv.ParseFloat(fields[11], 64)
	system, _ := strconv.ParseFloat(fields[12], 64)
	return (user + system) / ticksPerSecond
}

// memory returns a figure in MiB.
func memory(pid int, figure string) float64 {
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	match := regexp.MustCompile(figure + `:\s+(\d+)`).FindSubmatch(status)
	if match == nil {
		return 0
	}
	kB, _ := strconv.ParseFloat(string(match[1]), 64)
	return kB / 1024
}

// resetPeak restarts VmHWM. Where that is not allowed, the peak is the whole run's.
func resetPeak(pid int) {
	_ = os.WriteFile(fmt.Sprintf("/proc/%d/clear_refs", pid), []byte("5"), 0o600)
}
