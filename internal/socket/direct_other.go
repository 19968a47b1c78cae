//go:build !linux

package socket

import "net"

type direct struct{}

func (*direct) open(*net.TCPConn)                             {}
func (*direct) read(tcp *net.TCPConn, p []byte) (int, error)  { return tcp.Read(p) }
func (*direct) write(tcp *net.TCPConn, p []byte) (int, error) { return tcp.Write(p) }
