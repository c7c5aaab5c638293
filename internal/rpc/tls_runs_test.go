package rpc

import (
	"bytes"
	"io"
	"net"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"
)

// writeLog is a connection that keeps each write.
type writeLog struct {
	net.Conn
	writes chan []byte
}

func (c writeLog) Write(p []byte) (int, error) {
	c.writes <- bytes.Clone(p)
	return len(p), nil
}

func TestFullRecordsLeaveWithTheOneThatEndsTheirRunOrSoonAfter(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		log := writeLog{writes: make(chan []byte, 100)}
		conn := newRecordRuns(log)
		var want []byte
		write := func(count, size int) {
			for range count {
				record := bytes.Repeat([]byte{byte(len(want))}, size)
				want = append(want, record...)
				_, err := conn.Write(record)
				require.NoError(t, err)
			}
		}
		const full = tlsRecordBytes + 22
		write(1, 30)
		require.Len(t, log.writes, 1)
		write(20, full)
		write(1, 30)
		require.Len(t, log.writes, 3)
		write(2, full)
		time.Sleep(2 * runDelay)
		require.Len(t, log.writes, 4)

		var got []byte
		for range 4 {
			got = append(got, <-log.writes...)
		}
		require.True(t, bytes.Equal(want, got))
	})
}

func TestARunThatFailsBehindItsCallerClosesTheConnection(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		near, far := net.Pipe()
		far.Close()
		conn := newRecordRuns(near)
		_, err := conn.Write(make([]byte, tlsRecordBytes+22))
		require.NoError(t, err)
		time.Sleep(2 * runDelay)
		_, err = conn.Read(make([]byte, 1))
		require.ErrorIs(t, err, io.ErrClosedPipe)
	})
}
