package app

import (
	"cmp"
	"runtime/debug"
	"strings"
	"sync"
)

// version can be set with -ldflags "-X iggy-gateway/cmd/gateway/app.version=…".
var version string

// Version returns the gateway's version, with its commit if it was built from git.
var Version = sync.OnceValue(func() string {
	info, _ := debug.ReadBuildInfo()
	return describeBuild(version, cmp.Or(info, &debug.BuildInfo{}))
})

func describeBuild(given string, info *debug.BuildInfo) string {
	described := cmp.Or(given, strings.TrimPrefix(info.Main.Version, "(devel)"), "dev")
	for _, setting := range info.Settings {
		const shortCommit = 12 // as in Go's own version of a commit without a tag
		if commit := setting.Value[:min(len(setting.Value), shortCommit)]; setting.Key == "vcs.revision" && !strings.Contains(described, commit) {
			described += "+" + commit
		}
	}
	return described
}
