package app

import "log/slog"

// fitOpenFiles lowers the limits on connections, in proportion, until they fit the process's limit on open files.
// Past that limit a connection could be neither accepted nor made, and callers would hang.
func (c *Config) fitOpenFiles(limit int, logger *slog.Logger) {
	const otherFiles = 32 // standard streams, listeners, probes, certificates and exporters
	perCaller, perBackendConnection := 1, 1
	if len(c.Peers) > 0 {
		perCaller++ // its request may be forwarded
	}
	if c.Sandbox {
		perBackendConnection++ // both ends are in this process
	}
	needed := c.MaxConnections*perCaller + c.MaxBackendConnections*perBackendConnection
	available := limit - otherFiles
	if needed <= available {
		return
	}
	const fewest = 4
	c.MaxConnections = min(c.MaxConnections, max(c.MaxConnections*available/needed, fewest))
	c.MaxBackendConnections = min(c.MaxBackendConnections, max(c.MaxBackendConnections*available/needed, fewest))
	logger.Warn("the limit on open files is too low for --max-connections and --max-backend-connections, so they were lowered; raise it with ulimit -n",
		"open_files", limit, "needed", needed+otherFiles, "max_connections", c.MaxConnections, "max_backend_connections", c.MaxBackendConnections)
}
