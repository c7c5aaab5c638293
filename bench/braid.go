package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"

	"github.com/braid/braid/pkg/client"
)

const braidName = "Braid"

// setup is how a Braid cluster differs from the default one.
type setup struct {
	secured bool
	// collector is where traces go, if anywhere.
	collector string
	// nodes and vnodes default to 3 and 8.
	nodes, vnodes int
}

// braidCluster is some `braid serve` processes.
type braidCluster struct {
	setup
	program, dir string
	config       client.Config
	traces       *sdktrace.TracerProvider
	addrs        []string
	servers      []*process
	admin        *braidConnection

	mu      sync.Mutex
	clients []*client.Client
}

func (s setup) start(ctx context.Context, bin, dir string) (_ system, err error) {
	c := &braidCluster{setup: s, program: filepath.Join(bin, "braid"), dir: dir}
	if c.addrs, err = freeAddrs(cmp.Or(s.nodes, nodes)); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			c.close()
		}
	}()
	if err := c.configure(ctx); err != nil {
		return nil, err
	}
	for i := range c.addrs {
		server, err := c.serve(i)
		if err != nil {
			return nil, err
		}
		c.servers = append(c.servers, server)
	}
	if err := insist(ctx, runTimeout, func(ctx context.Context) error {
		return output(c.command(ctx, "cluster", "init", "--nodes", fmt.Sprint(len(c.addrs)), "--vnodes", fmt.Sprint(cmp.Or(s.vnodes, 8))))
	}); err != nil {
		return nil, err
	}
	for _, server := range c.servers {
		if err := c.awaitReady(ctx, server); err != nil {
			return nil, err
		}
	}
	c.admin, err = c.dial()
	return c, err
}

// configure prepares what clients need.
func (c *braidCluster) configure(ctx context.Context) error {
	c.config.Addrs = c.addrs
	if c.collector != "" {
		exporter, err := otlptracehttp.New(ctx, otlptracehttp.WithEndpointURL(c.collector+"/v1/traces"))
		if err != nil {
			return err
		}
		c.traces = sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter))
		c.config.TracerProvider = c.traces
	}
	if !c.secured {
		return nil
	}
	certs, mint := exec.CommandContext(ctx, c.program, "certs", "127.0.0.1"), exec.CommandContext(ctx, c.program, "token", "create", "bench", "--admin", "*")
	certs.Dir, mint.Dir = c.dir, c.dir
	if err := output(certs); err != nil {
		return err
	}
	token, err := mint.Output()
	if err != nil {
		return err
	}
	authority, err := os.ReadFile(c.certs("ca.pem"))
	c.config.Token, c.config.TLS = strings.TrimSpace(string(token)), &tls.Config{RootCAs: x509.NewCertPool()}
	c.config.TLS.RootCAs.AppendCertsFromPEM(authority)
	return err
}

func (c *braidCluster) certs(name string) string { return filepath.Join(c.dir, "braid-certs", name) }

func (c *braidCluster) serve(i int) (*process, error) {
	name := fmt.Sprint("n", i)
	args := []string{"serve", "--name", name, "--data", filepath.Join(c.dir, name), "--listen", c.addrs[i]}
	if i > 0 {
		args = append(args, "--join", c.addrs[0])
	}
	if c.secured {
		args = append(args, "--certs", c.certs("127.0.0.1"))
	}
	cmd := exec.Command(c.program, args...)
	if c.collector != "" {
		cmd.Env = append(cmd.Environ(), "OTEL_EXPORTER_OTLP_ENDPOINT="+c.collector)
	}
	return startProcess(name, c.addrs[i], filepath.Join(c.dir, name+".log"), cmd)
}

func (c *braidCluster) awaitReady(ctx context.Context, server *process) error {
	return insist(ctx, time.Second, func(ctx context.Context) error {
		_, err := c.get(ctx, server, "/readyz")
		return err
	})
}

// plain is an HTTP client for the cluster, of version 2 or else 1.1.
func (c *braidCluster) plain(version2 bool) *http.Client {
	var protocols http.Protocols
	protocols.SetHTTP1(!version2)
	protocols.SetHTTP2(version2)
	protocols.SetUnencryptedHTTP2(version2)
	return &http.Client{Transport: &http.Transport{TLSClientConfig: c.config.TLS.Clone(), Protocols: &protocols, MaxIdleConnsPerHost: plainCallers}}
}

func (c *braidCluster) url(server *process) string {
	if c.secured {
		return "https://" + server.addr
	}
	return "http://" + server.addr
}

func (c *braidCluster) get(ctx context.Context, server *process, path string) ([]byte, error) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, c.url(server)+path, nil)
	if err != nil {
		return nil, err
	}
	req.Close = true
	res, err := c.plain(false).Do(req)
	if err != nil {
		return nil, err
	}
	defer res.Body.Close()
	body, err := io.ReadAll(res.Body)
	if err == nil && res.StatusCode != http.StatusOK {
		err = fmt.Errorf("%s of %s: %s", path, server.name, body)
	}
	return body, err
}

func (c *braidCluster) command(ctx context.Context, args ...string) *exec.Cmd {
	if c.secured {
		args = append(args, "--tls-ca", c.certs("ca.pem"), "--token", c.config.Token)
	}
	return exec.CommandContext(ctx, c.program, append(args, "--addr", strings.Join(c.addrs, ","))...)
}

func (c *braidCluster) close() {
	for _, cl := range c.clients {
		cl.Close()
	}
	for _, server := range c.servers {
		server.kill()
	}
	if c.traces != nil {
		_ = c.traces.Shutdown(context.Background()) // nobody reads them
	}
}

func (c *braidCluster) processes() []*process { return c.servers }

func (*braidCluster) width() int { return 1 }

func (*braidCluster) suspects() int { return nodes }

func (c *braidCluster) suspect(i int, _ string) *process { return c.servers[i] }

func (c *braidCluster) create(ctx context.Context, topic string) error {
	_, err := c.admin.CreateTopic(ctx, topic, nil)
	return err
}

func (c *braidCluster) connect(context.Context, string) (connection, error) { return c.dial() }

func (c *braidCluster) dial() (*braidConnection, error) {
	cl, err := client.New(c.config)
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.clients = append(c.clients, cl)
	return &braidConnection{Client: cl}, nil
}
