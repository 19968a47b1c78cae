package app

import (
	"runtime/debug"
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestAVersionShowsItsCommitOnce(t *testing.T) {
	fromGit := []debug.BuildSetting{{Key: "vcs", Value: "git"}, {Key: "vcs.revision", Value: "0123456789abcdef0123456789abcdef01234567"}}
	build := func(module string, settings []debug.BuildSetting) *debug.BuildInfo {
		return &debug.BuildInfo{Main: debug.Module{Version: module}, Settings: settings}
	}
	assert.Equal(t, "v1.2.0+0123456789ab", describeBuild("", build("v1.2.0", fromGit)))
	assert.Equal(t, "nightly+0123456789ab", describeBuild("nightly", build("v1.2.0", fromGit)))
	assert.Equal(t, "dev+0123456789ab", describeBuild("", build("(devel)", fromGit)))
	assert.Equal(t, "v0.0.0-20260101000000-0123456789ab+dirty", describeBuild("", build("v0.0.0-20260101000000-0123456789ab+dirty", fromGit)))
	assert.Equal(t, "dev", describeBuild("", build("(devel)", nil)))
}
