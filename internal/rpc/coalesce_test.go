package rpc

import (
	"bytes"
	"io"
	"net"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"
)

func startedPipe(t *testing.T) (*writeBehind, net.Conn) {
	near, far := net.Pipe()
	t.Cleanup(func() { near.Close() })
	conn := newWriteBehind(near)
	conn.started = true
	return conn, far
}

func TestWritesOfAnySizeArriveInOrder(t *testing.T) {
	conn, far := startedPipe(t)
	var writes [][]byte
	for i := range 200 {
		writes = append(writes, bytes.Repeat([]byte{byte(i)}, []int{1, 9, coalesceBytes / 3, 0, coalesceBytes, 7, 3 * coalesceBytes}[i%7]))
	}
	want, failed := bytes.Join(writes, nil), make(chan error, 1)
	go func() {
		defer close(failed)
		for _, p := range writes {
			if _, err := conn.Write(p); err != nil {
				failed <- err
				return
			}
			clear(p) // a writer may reuse its buffer at once
		}
	}()
	got := make([]byte, len(want))
	_, err := io.ReadFull(newReadAhead(far), got)
	require.NoError(t, err)
	require.NoError(t, <-failed)
	require.True(t, bytes.Equal(want, got))
}

func TestAWriteThatFailsBehindItsCallerClosesTheConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		conn, far := startedPipe(t)
		far.Close()
		_, err := conn.Write([]byte("request"))
		require.NoError(t, err)
		synctest.Wait()
		_, err = conn.Read(make([]byte, 1))
		require.ErrorIs(t, err, io.ErrClosedPipe)
	})
}
