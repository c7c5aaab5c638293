package etcd

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"log/slog"

	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/etcdserver/api/v3client"
	"go.uber.org/zap"
	"go.uber.org/zap/zapcore"
)

// Embed starts a one-member etcd on the data in dir. It listens on nothing: only the returned
// client reaches it. Its id derives from identity, normally the node id, so that it is the same
// etcd after dir has been emptied and another one on every other node.
func Embed(ctx context.Context, dir, identity string, logger *slog.Logger) (*Client, error) {
	cfg := embed.NewConfig()
	cfg.Name = "braid"
	cfg.Dir = dir
	cfg.InitialCluster = cfg.InitialClusterFromName(cfg.Name)
	cfg.InitialClusterToken = identity
	cfg.ListenPeerUrls, cfg.ListenClientUrls = nil, nil
	// A lone member still waits out an election timeout at each start, by default over a second.
	cfg.TickMs, cfg.ElectionMs = 50, 250
	// Only the newest ring is ever read.
	cfg.AutoCompactionMode, cfg.AutoCompactionRetention = embed.CompactorModeRevision, "100"
	cfg.ZapLoggerBuilder = embed.NewZapLoggerBuilder(errorsTo(logger))

	server, err := embed.StartEtcd(cfg)
	if err != nil {
		return nil, fmt.Errorf("embedded etcd in %s: %w (if its data is damaged, delete that directory: the ring comes back from the nodes)", dir, err)
	}
	select {
	case <-server.Server.ReadyNotify():
		return &Client{etcd: v3client.New(server.Server), stop: server.Close}, nil
	case <-server.Server.StopNotify():
		err = fmt.Errorf("embedded etcd in %s stopped while starting: see its errors in the log", dir)
	case <-ctx.Done():
		err = ctx.Err()
	}
	server.Close()
	return nil, err
}

// errorsTo passes on etcd's errors. The rest of what it logs is about features that are not in use.
func errorsTo(logger *slog.Logger) *zap.Logger {
	out := slog.NewLogLogger(logger.With("component", "etcd").Handler(), slog.LevelError).Writer()
	encoder := zapcore.NewConsoleEncoder(zapcore.EncoderConfig{MessageKey: "msg"})
	return zap.New(zapcore.NewCore(encoder, zapcore.AddSync(quietStart{out}), zapcore.ErrorLevel))
}

// quietStart drops the one error of a healthy first start: etcd tries to stamp its storage before
// anything has been committed to it, and succeeds a few seconds later.
type quietStart struct{ io.Writer }

func (w quietStart) Write(line []byte) (int, error) {
	if bytes.Contains(line, []byte("cannot detect storage schema version")) {
		return len(line), nil
	}
	return w.Writer.Write(line)
}
