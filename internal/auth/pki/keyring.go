package pki

import (
	"bytes"
	"context"
	"crypto/ed25519"
	"crypto/tls"
	"crypto/x509"
	"fmt"
	"log/slog"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync/atomic"
	"time"
)

const reloadInterval = 2 * time.Second

// Config names a node's PEM files.
type Config struct {
	// Authority holds the certificates that peers' certificates must lead to.
	Authority string
	// Certificate holds the node's chain, leaf first, and Key its private key.
	Certificate, Key string
	// TokenKeys holds the public keys that may sign tokens.
	TokenKeys string
	// PeerNames, if any, are patterns in the syntax of path.Match. A peer's
	// certificate must then have a DNS name that matches one of them.
	PeerNames []string
}

// InDir returns the files of a node directory that Issue has written.
func InDir(dir string) Config {
	return Config{
		Authority:   filepath.Join(dir, AuthorityFile),
		Certificate: filepath.Join(dir, CertificateFile),
		Key:         filepath.Join(dir, KeyFile),
		TokenKeys:   filepath.Join(dir, TokenKeysFile),
	}
}

// Keyring is a node's key material, kept current with its files. It is safe
// for concurrent use.
type Keyring struct {
	cfg     Config
	current atomic.Pointer[material]
}

// material is one consistent reading of the files.
type material struct {
	files       [][]byte
	pair        tls.Certificate
	authorities *x509.CertPool
	tokenKeys   []ed25519.PublicKey
}

// Load reads the files, and checks that peers will accept the certificate.
func Load(cfg Config) (*Keyring, error) {
	k := &Keyring{cfg: cfg}
	_, err := k.reload()
	return k, err
}

// Run follows changes to the files until ctx ends. While they are unusable, as
// in the middle of a copy, the former material stays in use.
func (k *Keyring) Run(ctx context.Context, logger *slog.Logger) {
	var reported string
	for tick := time.Tick(reloadInterval); ; {
		select {
		case <-ctx.Done():
			return
		case <-tick:
		}
		switch changed, err := k.reload(); {
		case err == nil:
			reported = ""
			if changed {
				logger.Info("reloaded the TLS material", "expires", k.Expires())
			}
		case err.Error() != reported:
			reported = err.Error()
			logger.Warn("keeping the former TLS material", "error", err)
		}
	}
}

func (k *Keyring) reload() (changed bool, err error) {
	next := &material{}
	for _, name := range []string{k.cfg.Authority, k.cfg.Certificate, k.cfg.Key, k.cfg.TokenKeys} {
		data, err := os.ReadFile(name)
		if err != nil {
			return false, fmt.Errorf("%w; `braid certs` makes a node's files", err)
		}
		next.files = append(next.files, data)
	}
	if old := k.current.Load(); old != nil && slices.EqualFunc(old.files, next.files, bytes.Equal) {
		return false, nil
	}
	if next.authorities, err = parseAuthorities(k.cfg.Authority, next.files[0]); err != nil {
		return false, err
	}
	if next.pair, err = tls.X509KeyPair(next.files[1], next.files[2]); err != nil {
		return false, fmt.Errorf("%s and %s are not a certificate and its key: %w", k.cfg.Certificate, k.cfg.Key, err)
	}
	if next.tokenKeys, err = parseTokenKeys(k.cfg.TokenKeys, next.files[3]); err != nil {
		return false, err
	}
	chain, err := x509.ParseCertificates(bytes.Join(next.pair.Certificate, nil))
	for _, usage := range []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth} {
		if err == nil {
			err = k.verifyPeer(chain, next.authorities, usage)
		}
	}
	if err != nil {
		return false, fmt.Errorf("peers would refuse %s: %w; it must be current, lead to %s, and allow both server and client use", k.cfg.Certificate, err, k.cfg.Authority)
	}
	k.current.Store(next)
	return true, nil
}

func (k *Keyring) verifyPeer(chain []*x509.Certificate, authorities *x509.CertPool, usage x509.ExtKeyUsage) error {
	options := x509.VerifyOptions{Roots: authorities, Intermediates: x509.NewCertPool(), KeyUsages: []x509.ExtKeyUsage{usage}}
	for _, intermediate := range chain[1:] {
		options.Intermediates.AddCert(intermediate)
	}
	if _, err := chain[0].Verify(options); err != nil {
		return err
	}
	if !k.namedAsPeer(chain[0]) {
		return fmt.Errorf("none of its names %q matches --tls-peer-name", chain[0].DNSNames)
	}
	return nil
}

func (k *Keyring) namedAsPeer(leaf *x509.Certificate) bool {
	for _, pattern := range k.cfg.PeerNames {
		for _, name := range leaf.DNSNames {
			if matched, _ := path.Match(pattern, name); matched { // a malformed pattern matches nothing
				return true
			}
		}
	}
	return len(k.cfg.PeerNames) == 0
}

// Peer returns the name of the peer that opened a connection to ServerTLS, or
// false if its client is not a peer.
func (k *Keyring) Peer(state *tls.ConnectionState) (name string, ok bool) {
	if state == nil || len(state.VerifiedChains) == 0 {
		return "", false
	}
	leaf := state.VerifiedChains[0][0]
	if name = leaf.Subject.CommonName; name == "" && len(leaf.DNSNames) > 0 {
		name = leaf.DNSNames[0]
	}
	return name, k.namedAsPeer(leaf)
}

// TokenKeys returns the keys that may sign tokens.
func (k *Keyring) TokenKeys() []ed25519.PublicKey { return k.current.Load().tokenKeys }

// Expires returns when the node's certificate does.
func (k *Keyring) Expires() time.Time { return k.current.Load().pair.Leaf.NotAfter }

// ServerTLS secures the node's port. Peers show a certificate; clients need none.
func (k *Keyring) ServerTLS() *tls.Config {
	return &tls.Config{GetConfigForClient: func(*tls.ClientHelloInfo) (*tls.Config, error) {
		m := k.current.Load()
		return &tls.Config{
			Certificates: []tls.Certificate{m.pair},
			ClientCAs:    m.authorities,
			ClientAuth:   tls.VerifyClientCertIfGiven,
			NextProtos:   []string{"h2", "http/1.1"},
		}, nil
	}}
}

// PeerTLS secures calls to other nodes. It demands a peer's certificate but not
// one for the address dialled: addresses change, and a call names its node by id.
func (k *Keyring) PeerTLS() *tls.Config {
	return &tls.Config{
		GetClientCertificate: k.certificate,
		InsecureSkipVerify:   true, // VerifyConnection does it, with the current authorities
		VerifyConnection: func(state tls.ConnectionState) error {
			return k.verifyPeer(state.PeerCertificates, k.current.Load().authorities, x509.ExtKeyUsageServerAuth)
		},
	}
}

// ClientTLS secures calls to a server that is not a node, such as etcd, whose
// certificate must name its host and lead to one of authorities.
func (k *Keyring) ClientTLS(authorities *x509.CertPool) *tls.Config {
	return &tls.Config{GetClientCertificate: k.certificate, RootCAs: authorities}
}

func (k *Keyring) certificate(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
	return &k.current.Load().pair, nil
}
