package duplex

import (
	"bufio"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"time"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"
)

// Transport opens bidirectional streams to one address.
type Transport struct {
	Addr string
	// Dial returns a connection that speaks HTTP/1.1.
	Dial func(context.Context) (net.Conn, error)
	// Stamp adds the headers of every call.
	Stamp    func(http.Header)
	MaxBytes int
	// Others takes the calls that are not bidirectional.
	Others connect.Transport
}

// NewClientStream connects, and returns once the server has accepted the stream.
func (t Transport) NewClientStream(ctx context.Context, spec connect.Spec) (connect.ClientStream, error) {
	if spec.StreamType != connect.StreamTypeBidi {
		return t.Others.NewClientStream(ctx, spec)
	}
	socket, err := t.Dial(ctx)
	if err != nil {
		return nil, cmp.Or(ended(ctx), error(connect.NewError(connect.CodeUnavailable, err.Error()).WithCause(err)))
	}
	unhook := context.AfterFunc(ctx, func() { socket.Close() })
	early := bufio.NewReader(socket)
	if err := t.upgrade(ctx, spec, socket, early); err != nil {
		unhook()
		socket.Close()
		return nil, cmp.Or(ended(ctx), err)
	}
	return &clientStream{conn: newConn(socket, early, t.MaxBytes), ctx: ctx, unhook: unhook}, nil
}

func (t Transport) upgrade(ctx context.Context, spec connect.Spec, socket net.Conn, early *bufio.Reader) error {
	// The content type has a refusal come in the JSON of a unary call.
	header := http.Header{"Connection": {"Upgrade"}, "Upgrade": {protocol}, "Content-Type": {"application/json"}}
	if info, ok := connect.CallInfoForClientContext(ctx); ok {
		maps.Insert(header, info.RequestHeader().All())
	}
	t.Stamp(header)
	req := &http.Request{Method: http.MethodPost, URL: &url.URL{Host: t.Addr, Path: spec.Procedure}, Header: header}
	if err := cmp.Or(socket.SetReadDeadline(time.Now().Add(silentAfter)), req.Write(socket)); err != nil {
		return broken(err)
	}
	res, err := http.ReadResponse(early, req)
	if err != nil {
		return broken(err)
	}
	defer res.Body.Close()
	if res.StatusCode == http.StatusSwitchingProtocols {
		return nil
	}
	var refusal struct {
		Code    connect.Code
		Message string
	}
	if json.NewDecoder(io.LimitReader(res.Body, bufferBytes)).Decode(&refusal) != nil || refusal.Code == 0 {
		return connect.Errorf(connect.CodeUnavailable, "%s does not take the stream: %s", t.Addr, res.Status)
	}
	return connect.NewError(refusal.Code, refusal.Message).WithRemote()
}

type clientStream struct {
	*conn
	ctx    context.Context
	unhook func() bool
}

func (*clientStream) SendHeaders() error { return nil }

// Send returns io.EOF for a stream that has broken, and leaves the cause to Receive, as Connect does.
func (s *clientStream) Send(msg any) error {
	if s.send(msg.(proto.Message)) != nil {
		s.socket.Close()
		return cmp.Or(ended(s.ctx), io.EOF)
	}
	return nil
}

func (s *clientStream) CloseSend() error { return s.end(nil) }

func (s *clientStream) Receive(msg any) error {
	err := s.receive(msg.(proto.Message))
	if err == nil {
		return nil
	}
	s.close() // which frees a sender that the server has stopped reading
	return cmp.Or(ended(s.ctx), err)
}

func (s *clientStream) Close() error {
	s.unhook()
	s.close()
	return nil
}

// ended is nil while ctx lasts.
func ended(ctx context.Context) error {
	switch err := ctx.Err(); {
	case err == nil:
		return nil
	case errors.Is(err, context.DeadlineExceeded):
		return connect.NewError(connect.CodeDeadlineExceeded, err.Error()).WithCause(err)
	default:
		return connect.NewError(connect.CodeCanceled, err.Error()).WithCause(err)
	}
}
