package conn

import (
	"testing"

	"github.com/stretchr/testify/assert"

	"iggy-gateway/internal/wire"
)

func TestOnlyItsOptionsTellAReleaseFromItsPreReleases(t *testing.T) {
	srv := &Server{Version: wire.V09}
	srv.learnOptions([]string{"enforce_fsync"})
	assert.True(t, srv.Has(ReissuesOffsets))
	assert.False(t, srv.Has(AttachesMembers))

	srv.learnOptions([]string{"durability"})
	assert.False(t, srv.Has(ReissuesOffsets))
	assert.True(t, srv.Has(AttachesMembers))
	assert.False(t, srv.Has(BindsSessions))
}
