package socket

import (
	"io"
	"net"
	"os"
	"sync"
	"syscall"
	"unsafe"
)

// The net package tells the scheduler of every read and write, in case it blocks. After each idle moment that wakes
// the runtime's monitor thread, which then often moves the work to another thread. These sockets never block, so
// short transfers are made directly. Long ones are not: the monitor also preempts the work that follows them.
const longTransfer = 256 << 10

type direct struct {
	raw     syscall.RawConn
	in, out transfer
}

// A transfer is one direction's system call. It is kept so that none allocates.
type transfer struct {
	mu    sync.Mutex
	trap  uintptr
	bytes []byte
	moved int
	errno syscall.Errno
	try   func(fd uintptr) bool
}

func (d *direct) open(tcp *net.TCPConn) {
	d.raw, _ = tcp.SyscallConn() // fails only for a nil connection
	d.in.trap, d.in.try = syscall.SYS_READ, d.in.attempt
	d.out.trap, d.out.try = syscall.SYS_WRITE, d.out.attempt
}

// attempt reports false if the socket is not ready.
func (t *transfer) attempt(fd uintptr) bool {
	for {
		n, _, errno := syscall.RawSyscall(t.trap, fd, uintptr(unsafe.Pointer(&t.bytes[0])), uintptr(len(t.bytes)))
		if errno != syscall.EINTR {
			t.moved, t.errno = int(n), errno
			return errno != syscall.EAGAIN
		}
	}
}

// run makes the call once the socket is ready, and words a failure as the net package does.
func (t *transfer) run(tcp *net.TCPConn, op string, whenReady func(func(uintptr) bool) error, p []byte) (int, error) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.bytes = p
	err := whenReady(t.try)
	t.bytes = nil
	if failure, ok := err.(*net.OpError); ok { //nolint:errorlint // It is never wrapped.
		failure.Op = op
	}
	switch {
	case err != nil:
		return 0, err
	case t.errno != 0:
		return 0, &net.OpError{Op: op, Net: "tcp", Source: tcp.LocalAddr(), Addr: tcp.RemoteAddr(), Err: os.NewSyscallError(op, t.errno)}
	}
	return t.moved, nil
}

func (d *direct) read(tcp *net.TCPConn, p []byte) (int, error) {
	if len(p) == 0 || len(p) > longTransfer {
		return tcp.Read(p)
	}
	n, err := d.in.run(tcp, "read", d.raw.Read, p)
	if n == 0 && err == nil {
		return 0, io.EOF
	}
	return n, err
}

func (d *direct) write(tcp *net.TCPConn, p []byte) (int, error) {
	if len(p) == 0 || len(p) > longTransfer {
		return tcp.Write(p)
	}
	n, err := d.out.run(tcp, "write", d.raw.Write, p)
	if err != nil || n == len(p) {
		return n, err
	}
	rest, err := tcp.Write(p[n:])
	return n + rest, err
}
