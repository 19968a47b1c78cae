package backend

import "iggy-gateway/internal/wire"

// keepsDeadMembers reports whether a group member can outlive its connection for good.
func (srv *server) keepsDeadMembers() bool { return srv.version == wire.V09 }

// survivesTokenExpiry is false where cleaning up an expired personal access token ends all logins.
func (srv *server) survivesTokenExpiry() bool { return srv.version != wire.V09 || srv.released() }

// reissuesOffsets reports whether the offsets of messages that a crash lost are given to new ones.
func (srv *server) reissuesOffsets() bool { return !srv.released() }

// cutsStoredOffsets reports whether a start lowers each stored offset to its partition's newest message.
func (srv *server) cutsStoredOffsets() bool { return srv.version >= wire.V08 }

// namesPrimaries reports whether the server says which node serves a partition.
func (srv *server) namesPrimaries() bool { return srv.version >= wire.V010 }

// assignsGradually reports whether a member gets its partitions only some time after it has joined, one by one.
func (srv *server) assignsGradually() bool { return srv.version >= wire.V010 }

// bindsSessions reports whether a session that logged in at one node can be carried to another.
func (srv *server) bindsSessions() bool { return srv.version >= wire.V010 }
