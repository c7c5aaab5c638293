package main

import (
	"crypto/tls"
	"fmt"
	"net"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/braid/braid/internal/auth/pki"
	"github.com/braid/braid/internal/node"
	"github.com/braid/braid/internal/operator"
)

const (
	defaultAddr    = node.DefaultListen
	defaultTimeout = 30 * time.Second
)

// remote holds the flags of the commands that call a cluster.
type remote struct {
	output
	addrs   []string
	token   string
	useTLS  bool
	caFile  string
	timeout time.Duration
}

// remoteFlags adds --addr, -o and the credentials to cmd and its subcommands.
func remoteFlags(cmd *cobra.Command) *remote {
	r := &remote{output: outputFlag(cmd)}
	flags := cmd.PersistentFlags()
	flags.StringSliceVar(&r.addrs, "addr", []string{defaultAddr}, "`host:port` of any nodes of the cluster")
	flags.StringVar(&r.token, "token", "", "token for a secured cluster; BRAID_TOKEN keeps it out of the process list")
	flags.StringVar(&r.caFile, "tls-ca", "", "connect with TLS, trusting the authority in this PEM `file`")
	flags.BoolVar(&r.useTLS, "tls", false, "connect with TLS, trusting the system's authorities")
	return r
}

// tlsConfig returns nil when the flags ask for no TLS.
func (r *remote) tlsConfig() (*tls.Config, error) {
	if r.caFile == "" {
		if r.useTLS {
			return &tls.Config{}, nil
		}
		return nil, nil
	}
	roots, err := pki.ReadAuthorities(r.caFile)
	if err != nil {
		return nil, fmt.Errorf("--tls-ca: %w", err)
	}
	return &tls.Config{RootCAs: roots}, nil
}

// retries adds --timeout to cmd and its subcommands.
func (r *remote) retries(cmd *cobra.Command) {
	cmd.PersistentFlags().DurationVar(&r.timeout, "timeout", defaultTimeout, "how long to retry while the cluster cannot serve")
}

// action is what a command does with a cluster.
type action func(cmd *cobra.Command, c *operator.Cluster, args []string) error

// connected makes a command's RunE of an action, which fails at once if no node answers.
func (r *remote) connected(do action) func(*cobra.Command, []string) error {
	return r.unconnected(func(cmd *cobra.Command, c *operator.Cluster, args []string) error {
		if err := c.Connect(cmd.Context()); err != nil {
			return err
		}
		return do(cmd, c, args)
	})
}

// unconnected makes a command's RunE of an action that finds a node by itself.
func (r *remote) unconnected(do action) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		if len(r.addrs) == 0 {
			return usageErrorf("--addr is empty; give a host and port such as %s", defaultAddr)
		}
		for _, addr := range r.addrs {
			if _, _, err := net.SplitHostPort(addr); err != nil || strings.Contains(addr, "/") {
				return usageErrorf("--addr %q is not a host and port such as %s", addr, defaultAddr)
			}
		}
		secure, err := r.tlsConfig()
		if err != nil {
			return err
		}
		c := operator.New(operator.Config{Addrs: r.addrs, TLS: secure, Token: r.token, Timeout: r.timeout, Progress: cmd.ErrOrStderr()})
		defer c.Close()
		return do(cmd, c, args)
	}
}
