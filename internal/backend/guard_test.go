package backend

import (
	"testing"

	"github.com/stretchr/testify/require"

	"iggy-gateway/internal/backend/conn"
	"iggy-gateway/internal/iggy"
	"iggy-gateway/internal/wire"
)

// No route builds these commands, so only this test shows that the guard would stop one that did.
func TestGuardStopsWhatNoRouteSends(t *testing.T) {
	one := []iggy.Message{{Payload: []byte("x")}}
	header := iggy.StringField("k", "v")
	for name, c := range map[string]struct {
		version wire.Version
		cmd     wire.Command
	}{
		"a key on a topic that may have no partitions": {wire.V08, &wire.Send{Partitioning: iggy.Partitioning{Kind: iggy.ByKey, Key: "k"}, Messages: one}},
		"a partition id that wraps":                    {wire.V08, &wire.Send{Partitioning: iggy.Partitioning{Kind: iggy.ByPartition, Partition: 1 << 20}, Messages: one}},
		"a count that overflows":                       {wire.V08, &wire.Poll{Count: 1 << 31}},
		"auto-commit":                                  {wire.V08, &wire.Poll{Count: 1, AutoCommit: true}},
		"an update to a size cap of 0":                 {wire.V08, &wire.UpdateTopic{Name: "t", Settings: wire.Settings{Expiry: 1}}},
		"a username that reads as an id":               {wire.V07, &wire.CreateUser{Name: "+12", Password: "secret", Status: iggy.Active}},
		"a create with id 0":                           {wire.V00, &wire.CreateStream{Name: "s"}},
		"no partitions to add":                         {wire.V00, &wire.AddPartitions{}},
		"a repeated header":                            {wire.V00, &wire.Send{Messages: []iggy.Message{{Payload: []byte("x"), Headers: []iggy.Field{header, header}}}}},
		"a batch past the limit":                       {wire.V00, &wire.Send{Messages: []iggy.Message{{Payload: make([]byte, 6e6)}, {Payload: make([]byte, 6e6)}}}},
		"a command that the server lacks":              {wire.V00, &wire.PurgeTopic{}},
		"a name that is not UTF-8":                     {wire.V09, &wire.CreateGroup{Name: "\xff"}},
	} {
		require.Error(t, guard(&conn.Server{Version: c.version}, c.cmd), name)
	}
	require.NoError(t, guard(&conn.Server{Version: wire.V08}, &wire.Send{Partitioning: iggy.Partitioning{Kind: iggy.ByPartition}, Messages: one}))
}
