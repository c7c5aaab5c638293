package duplex

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"time"

	"connectrpc.com/connect/v2"
	"google.golang.org/protobuf/proto"
)

// lastWords is how long a stream that is ending may take to tell its client why.
const lastWords = time.Second

// Handler serves the requests for a bidirectional procedure that ask to be upgraded, and leaves
// the others to next.
func Handler(server *connect.Server, spec connect.Spec, maxBytes int, next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		if req.Method != http.MethodPost || req.Header.Get("Upgrade") != protocol {
			next.ServeHTTP(w, req)
			return
		}
		socket, early, err := http.NewResponseController(w).Hijack()
		if err != nil {
			http.Error(w, "the connection cannot be upgraded", http.StatusBadRequest)
			return
		}
		defer socket.Close()
		if _, err := io.WriteString(socket, "HTTP/1.1 101 Switching Protocols\r\nConnection: Upgrade\r\nUpgrade: "+protocol+"\r\n\r\n"); err != nil {
			return
		}
		info := &connect.CallInfo{Spec: spec, PeerAddr: req.RemoteAddr, Protocol: connect.ProtocolNameConnect, Codec: connect.CodecNameProto}
		for name, values := range req.Header {
			info.RequestHeader().SetValues(name, values)
		}
		ctx, cancel := context.WithCancel(req.Context())
		defer cancel()
		s := &serverStream{conn: newConn(socket, early.Reader, maxBytes), ctx: ctx, cancel: cancel}
		defer s.close()
		defer context.AfterFunc(ctx, s.wrapUp)()
		err = server.Call(ctx, spec.Procedure, info, s)
		s.wrapUp()
		_ = s.end(verdictOf(err)) // the client has gone
	})
}

// verdictOf reveals only what a handler meant for its caller.
func verdictOf(err error) *connect.Error {
	own, ok := errors.AsType[*connect.Error](err)
	switch {
	case err == nil:
		return nil
	case ok && !own.IsRemote():
		return own
	default:
		return connect.NewError(connect.CodeUnavailable, "the stream was ended")
	}
}

type serverStream struct {
	*conn
	ctx    context.Context
	cancel context.CancelFunc
}

// wrapUp frees whoever waits on the socket.
func (s *serverStream) wrapUp() {
	s.stopReading()
	_ = s.socket.SetWriteDeadline(time.Now().Add(lastWords)) // it fails only on a socket that is closed
}

func (*serverStream) SendHeaders() error { return nil }

func (s *serverStream) Send(msg any) error {
	if err := s.send(msg.(proto.Message)); err != nil {
		s.cancel()
		return broken(err)
	}
	return nil
}

func (s *serverStream) Receive(msg any) error {
	err := s.receive(msg.(proto.Message))
	if err == nil || errors.Is(err, io.EOF) {
		return err
	}
	defer s.cancel()
	return cmp.Or(s.ctx.Err(), err)
}
