package pki

import (
	"crypto/ecdsa"
	"crypto/ed25519"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"time"

	"github.com/cockroachdb/pebble/v2/vfs"

	"github.com/braid/braid/internal/datadir"
)

const (
	authorityLifetime = 10 * 365 * 24 * time.Hour
	// backdate lets a machine whose clock is behind accept a new certificate.
	backdate = time.Hour
)

var hostName = regexp.MustCompile(`^(\*\.)?[A-Za-z0-9_-]+(\.[A-Za-z0-9_-]+)*$`)

// Authority issues node certificates from the material in one directory.
type Authority struct {
	dir  string
	pair tls.Certificate
	// What every node gets a copy of.
	certificatePEM, tokenKeysPEM []byte
}

// OpenAuthority loads the authority and the token key in dir, and first makes
// whichever of them is not there.
func OpenAuthority(dir string) (*Authority, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, err
	}
	a := &Authority{dir: dir}
	var err error
	if a.certificatePEM, err = a.ensure(AuthorityFile, a.newCertificate); err != nil {
		return nil, err
	}
	if a.tokenKeysPEM, err = a.ensure(TokenKeysFile, a.newTokenKey); err != nil {
		return nil, err
	}
	if a.pair, err = tls.LoadX509KeyPair(filepath.Join(dir, AuthorityFile), filepath.Join(dir, AuthorityKeyFile)); err != nil {
		return nil, fmt.Errorf("cannot sign with the authority in %s: %w; restore its %s, or choose a new directory", dir, err, AuthorityKeyFile)
	}
	return a, nil
}

func (a *Authority) ensure(name string, create func() (*pem.Block, error)) ([]byte, error) {
	path := filepath.Join(a.dir, name)
	data, err := os.ReadFile(path)
	if !errors.Is(err, fs.ErrNotExist) {
		return data, err
	}
	block, err := create()
	if err != nil {
		return nil, err
	}
	data = pem.EncodeToMemory(block)
	return data, datadir.WriteFile(vfs.Default, path, data)
}

func (a *Authority) newCertificate() (*pem.Block, error) {
	key, err := ensureKey(filepath.Join(a.dir, AuthorityKeyFile), newKey)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		// A name of its own tells two authorities apart during a rotation.
		Subject:               pkix.Name{CommonName: "Braid authority " + rand.Text()[:8]},
		NotBefore:             time.Now().Add(-backdate),
		NotAfter:              time.Now().Add(authorityLifetime),
		KeyUsage:              x509.KeyUsageCertSign,
		BasicConstraintsValid: true,
		IsCA:                  true,
		MaxPathLenZero:        true,
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return &pem.Block{Type: "CERTIFICATE", Bytes: der}, err
}

func (a *Authority) newTokenKey() (*pem.Block, error) {
	key, err := ensureKey(filepath.Join(a.dir, SigningKeyFile), func() (ed25519.PrivateKey, error) {
		_, key, err := ed25519.GenerateKey(nil)
		return key, err
	})
	if err != nil {
		return nil, err
	}
	der, err := x509.MarshalPKIXPublicKey(key.Public())
	return &pem.Block{Type: "PUBLIC KEY", Bytes: der}, err
}

func newKey() (*ecdsa.PrivateKey, error) { return ecdsa.GenerateKey(elliptic.P256(), rand.Reader) }

// Issue writes all that one node needs to a directory named after the first of
// its hosts, and returns that directory. Issuing again renews the certificate
// and keeps the key, so a running node never meets a mismatched pair.
func (a *Authority) Issue(hosts []string, lifetime time.Duration) (string, error) {
	template := &x509.Certificate{
		Subject:     pkix.Name{CommonName: hosts[0]},
		NotBefore:   time.Now().Add(-backdate),
		NotAfter:    time.Now().Add(lifetime),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth, x509.ExtKeyUsageClientAuth},
	}
	if lifetime <= 0 || template.NotAfter.After(a.pair.Leaf.NotAfter) {
		return "", fmt.Errorf("a certificate must expire between now and its authority's end, %s", a.pair.Leaf.NotAfter.Format(time.DateOnly))
	}
	for _, host := range hosts {
		switch ip := net.ParseIP(host); {
		case ip != nil:
			template.IPAddresses = append(template.IPAddresses, ip)
		case hostName.MatchString(host):
			template.DNSNames = append(template.DNSNames, host)
		default:
			return "", fmt.Errorf("%q is not a host name or an IP address; leave out any port or scheme", host)
		}
	}
	dir := filepath.Join(a.dir, strings.NewReplacer("*", "_", ":", "_").Replace(hosts[0]))
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return "", err
	}
	key, err := ensureKey(filepath.Join(dir, KeyFile), newKey)
	if err != nil {
		return "", err
	}
	der, err := x509.CreateCertificate(rand.Reader, template, a.pair.Leaf, key.Public(), a.pair.PrivateKey)
	if err != nil {
		return "", err
	}
	write := func(name string, data []byte) error {
		return datadir.WriteFile(vfs.Default, filepath.Join(dir, name), data)
	}
	return dir, errors.Join(
		write(AuthorityFile, a.certificatePEM),
		write(TokenKeysFile, a.tokenKeysPEM),
		write(CertificateFile, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})))
}
