// Package duplex carries one bidirectional Connect stream on a connection of its own, which an
// HTTP/1.1 request has upgraded. Handlers, interceptors, the port and TLS are those of any other
// call. It exists for the streams that batches travel on: HTTP/2 copies each byte six times
// on its way through, and hands each message between four goroutines. Here a batch is read
// from the socket by the goroutine that wants it.
//
// Each side writes frames, which begin with a kind. Sizes are big-endian u32.
//
//	message  the size and bytes of a protobuf message without its payloads, then those of each payload
//	end      the size and bytes of a verdict: nothing for success, or a Connect code and a text
//	ping     nothing
//
// The payloads of a message are the bytes fields of the elements of its lists. Those of a
// message that was received are valid until the next Receive.
package duplex

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/braid/braid/internal/buffers"
)

// protocol is the token of the Upgrade header.
const protocol = "braid-duplex/1"

const (
	kindMessage = iota + 1
	kindEnd
	kindPing
)

const (
	// bufferBytes gathers small messages into one system call. Larger payloads bypass it.
	bufferBytes = 32 << 10
	pingEvery   = 1500 * time.Millisecond
	// silentAfter is how long a read waits before it takes the connection for a black hole.
	silentAfter = 5 * time.Second
)

var payloadBuffers buffers.Pool

// conn is either end of a stream. One goroutine may send while another receives.
type conn struct {
	socket   net.Conn
	maxBytes int
	stopped  atomic.Bool // reads fail from now on

	in       *bufio.Reader
	received []byte
	lent     [][]byte // the payloads of the last message
	verdict  error    // once the other side has ended

	sending sync.Mutex
	out     *bufio.Writer
	encoded []byte
	pinger  *time.Timer
}

// newConn takes over a socket, of which early has been read already.
func newConn(socket net.Conn, early *bufio.Reader, maxBytes int) *conn {
	c := &conn{socket: socket, maxBytes: maxBytes, out: bufio.NewWriterSize(socket, bufferBytes)}
	c.in = bufio.NewReaderSize(io.MultiReader(io.LimitReader(early, int64(early.Buffered())), readerFunc(c.readSocket)), bufferBytes)
	c.sending.Lock()
	defer c.sending.Unlock()
	c.pinger = time.AfterFunc(pingEvery, c.ping)
	return c
}

type readerFunc func([]byte) (int, error)

func (f readerFunc) Read(p []byte) (int, error) { return f(p) }

func (c *conn) readSocket(p []byte) (int, error) {
	// The check comes second, so that this deadline cannot undo that of stopReading.
	if err := c.socket.SetReadDeadline(time.Now().Add(silentAfter)); err != nil || c.stopped.Load() {
		return 0, net.ErrClosed
	}
	n, err := c.socket.Read(p)
	if errors.Is(err, io.EOF) { // a stream ends with a frame
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

// stopReading makes Receive fail, now and later.
func (c *conn) stopReading() {
	c.stopped.Store(true)
	_ = c.socket.SetReadDeadline(time.Unix(1, 0)) // it fails only on a socket that is closed
}

func (c *conn) close() {
	c.socket.Close()
	c.pinger.Stop()
}

func (c *conn) ping() {
	if c.sending.TryLock() { // otherwise something is being sent, which serves as well
		defer c.sending.Unlock()
		if c.out.WriteByte(kindPing) != nil || c.out.Flush() != nil {
			return
		}
	}
	c.pinger.Reset(pingEvery)
}

// send writes a message, which it changes meanwhile. It has done with it on return.
func (c *conn) send(msg proto.Message) (err error) {
	var payloads [][]byte
	eachPayload(msg, func(holder protoreflect.Message, field protoreflect.FieldDescriptor) {
		payloads = append(payloads, holder.Get(field).Bytes())
		holder.Clear(field)
	})
	c.sending.Lock()
	defer c.sending.Unlock()
	if c.encoded, err = (proto.MarshalOptions{}).MarshalAppend(c.encoded[:0], msg); err == nil {
		err = c.writeFrame(kindMessage, c.encoded, payloads...)
	}
	eachPayload(msg, func(holder protoreflect.Message, field protoreflect.FieldDescriptor) {
		holder.Set(field, protoreflect.ValueOfBytes(payloads[0]))
		payloads = payloads[1:]
	})
	return err
}

// end tells the other side that nothing more will be sent, and why if verdict is not nil.
func (c *conn) end(verdict *connect.Error) error {
	var body []byte
	if verdict != nil {
		body = append([]byte{byte(verdict.Code())}, verdict.Message()...)
	}
	c.sending.Lock()
	defer c.sending.Unlock()
	return c.writeFrame(kindEnd, body)
}

// writeFrame leaves errors to Flush, which reports the first.
func (c *conn) writeFrame(kind byte, body []byte, payloads ...[]byte) error {
	_ = c.out.WriteByte(kind)
	c.writeSized(body)
	for _, payload := range payloads {
		c.writeSized(payload)
	}
	return c.out.Flush()
}

func (c *conn) writeSized(data []byte) {
	_, _ = c.out.Write(binary.BigEndian.AppendUint32(c.out.AvailableBuffer(), uint32(len(data))))
	_, _ = c.out.Write(data)
}

// receive reads the next message. After the last it returns io.EOF, or the other side's verdict.
func (c *conn) receive(msg proto.Message) error {
	for _, payload := range c.lent {
		payloadBuffers.Put(payload)
	}
	clear(c.lent)
	c.lent = c.lent[:0]
	for c.verdict == nil {
		kind, err := c.in.ReadByte()
		switch {
		case err != nil:
			c.verdict = broken(err)
		case kind == kindMessage:
			if c.verdict = c.readMessage(msg); c.verdict == nil {
				return nil
			}
		case kind == kindEnd:
			c.verdict = c.readVerdict()
		case kind != kindPing:
			c.verdict = connect.Errorf(connect.CodeInvalidArgument, "the stream has a frame of unknown kind %d", kind)
		}
	}
	return c.verdict
}

func (c *conn) readMessage(msg proto.Message) (err error) {
	// Without its payloads a message is small, and a limit on it bounds what decoding allocates.
	const maxBareBytes = 1 << 20
	if c.received, err = c.readSized(c.received[:0], maxBareBytes); err != nil {
		return err
	}
	if err := proto.Unmarshal(c.received, msg); err != nil {
		return connect.Errorf(connect.CodeInvalidArgument, "decode message: %v", err)
	}
	room := c.maxBytes - len(c.received)
	eachPayload(msg, func(holder protoreflect.Message, field protoreflect.FieldDescriptor) {
		var payload []byte
		if err == nil {
			payload, err = c.readSized(nil, room)
			c.lent = append(c.lent, payload)
		}
		holder.Set(field, protoreflect.ValueOfBytes(payload))
		room -= len(payload)
	})
	return err
}

func (c *conn) readVerdict() error {
	switch body, err := c.readSized(nil, bufferBytes); {
	case err != nil:
		return err
	case len(body) == 0:
		return io.EOF
	default:
		return connect.NewError(connect.Code(body[0]), string(body[1:])).WithRemote()
	}
}

// readSized reads into buf if that has the room, and otherwise into a pooled buffer.
func (c *conn) readSized(buf []byte, limit int) ([]byte, error) {
	prefix, err := c.in.Peek(4)
	if err != nil {
		return nil, broken(err)
	}
	size := int64(binary.BigEndian.Uint32(prefix))
	if size > int64(limit) {
		return nil, connect.Errorf(connect.CodeResourceExhausted, "the message is too large: a part has %d bytes where %d are allowed", size, limit)
	}
	_, _ = c.in.Discard(len(prefix)) // they have been peeked
	if int64(cap(buf)) < size {
		buf = payloadBuffers.Get(int(size))
	}
	if _, err := io.ReadFull(c.in, buf[:size]); err != nil {
		return nil, broken(err)
	}
	return buf[:size], nil
}

func broken(cause error) error {
	return connect.NewError(connect.CodeUnavailable, fmt.Sprint("the stream broke: ", cause))
}

func eachPayload(msg proto.Message, visit func(holder protoreflect.Message, field protoreflect.FieldDescriptor)) {
	m := msg.ProtoReflect()
	lists := m.Descriptor().Fields()
	for i := range lists.Len() {
		if list := lists.Get(i); list.IsList() && list.Message() != nil {
			elements, fields := m.Get(list).List(), list.Message().Fields()
			for j := range fields.Len() {
				if field := fields.Get(j); field.Kind() == protoreflect.BytesKind && !field.IsList() {
					for k := range elements.Len() {
						visit(elements.Get(k).Message(), field)
					}
				}
			}
		}
	}
}
