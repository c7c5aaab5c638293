package node

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"

	"github.com/braid/braid/internal/auth/pki"
	"github.com/braid/braid/internal/datadir"
	"github.com/braid/braid/internal/etcd"
)

func (c Config) validateEtcd() error {
	switch {
	case !c.needsEtcd() || c.Etcd != nil:
		return nil
	case !c.hasEtcd():
		return errors.New("topology and rebalancer need etcd; give --etcd, or leave them out of --services")
	case c.embedsEtcd() && c.hosts(Topology) != c.hosts(Rebalancer):
		return errors.New("an embedded etcd serves only its own process; host both topology and rebalancer, or give the URL of another with --etcd")
	case c.embedsEtcd():
		return nil
	}
	for _, endpoint := range c.EtcdURLs {
		u, err := url.Parse(endpoint)
		if err != nil || u.Host == "" || u.Scheme != "http" && u.Scheme != "https" {
			return fmt.Errorf("--etcd %q is not a URL such as http://127.0.0.1:2379; or give %s alone", endpoint, EmbeddedEtcd)
		}
		local := u.Hostname() == "localhost" || net.ParseIP(u.Hostname()).IsLoopback()
		switch {
		case (u.Scheme == "https") != c.etcdUsesTLS():
			return errors.New("--etcd mixes http and https URLs; use one scheme")
		case u.Scheme == "https" && c.TLS == nil:
			return fmt.Errorf("--etcd %s needs this node's certificate; add --certs", endpoint)
		case u.Scheme == "http" && !local && !c.Insecure:
			return fmt.Errorf("--etcd %s would cross the network unprotected; use https with --certs, or pass --insecure on a network that you trust", endpoint)
		}
	}
	return nil
}

func (c Config) etcdUsesTLS() bool { return strings.HasPrefix(c.EtcdURLs[0], "https:") }

// openEtcd returns the etcd of the topology and rebalancer services.
func (n *Node) openEtcd(ctx context.Context) (etcd.Store, error) {
	if n.cfg.Etcd != nil {
		return n.cfg.Etcd, nil
	}
	client, err := n.connectEtcd(ctx)
	if err != nil {
		return nil, err
	}
	n.cleanups = append(n.cleanups, client.Close)
	return client, nil
}

func (n *Node) connectEtcd(ctx context.Context) (*etcd.Client, error) {
	if n.cfg.embedsEtcd() {
		// Never marked as created: the ring comes back to an emptied etcd.
		dir, _, err := n.dir.Prepare(datadir.Etcd)
		if err != nil {
			return nil, err
		}
		return etcd.Embed(ctx, dir, n.ID(), n.log)
	}
	var secure *tls.Config
	if n.cfg.etcdUsesTLS() {
		authorities, err := pki.ReadAuthorities(cmp.Or(n.cfg.EtcdAuthority, n.cfg.TLS.Authority))
		if err != nil {
			return nil, fmt.Errorf("--etcd-ca: %w", err)
		}
		secure = n.keyring.ClientTLS(authorities)
	}
	return etcd.Dial(n.cfg.EtcdURLs, secure)
}
