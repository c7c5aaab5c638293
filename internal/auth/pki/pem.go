// Package pki makes and loads a secured cluster's key material: the authority,
// the nodes' certificates and the key that signs tokens.
//
// It never overwrites a private key, and a node never needs one but its own.
package pki

import (
	"crypto/ed25519"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io/fs"
	"os"
)

// The names of the files that Issue writes.
const (
	AuthorityFile    = "ca.pem"
	AuthorityKeyFile = "ca-key.pem"
	CertificateFile  = "cert.pem"
	KeyFile          = "key.pem"
	SigningKeyFile   = "token-key.pem"
	TokenKeysFile    = "token-pub.pem"
)

// ReadAuthorities reads the certificates to trust from a PEM file.
func ReadAuthorities(path string) (*x509.CertPool, error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return nil, err
	}
	return parseAuthorities(path, data)
}

func parseAuthorities(path string, data []byte) (*x509.CertPool, error) {
	pool := x509.NewCertPool()
	if !pool.AppendCertsFromPEM(data) {
		return nil, fmt.Errorf("%s holds no PEM certificate; give the authority's, such as %s", path, AuthorityFile)
	}
	return pool, nil
}

// ReadSigningKey reads the key that signs tokens.
func ReadSigningKey(path string) (ed25519.PrivateKey, error) {
	return readKey[ed25519.PrivateKey](path)
}

func readKey[Key any](path string) (key Key, err error) {
	data, err := os.ReadFile(path)
	if err != nil {
		return key, err
	}
	if block, _ := pem.Decode(data); block != nil {
		parsed, _ := x509.ParsePKCS8PrivateKey(block.Bytes) // a failure leaves it nil
		if key, ok := parsed.(Key); ok {
			return key, nil
		}
	}
	return key, fmt.Errorf("%s does not hold a PKCS #8 key of type %T", path, key)
}

// ensureKey reads the key at path, or makes one if there is no such file.
func ensureKey[Key any](path string, generate func() (Key, error)) (Key, error) {
	key, err := readKey[Key](path)
	if !errors.Is(err, fs.ErrNotExist) {
		return key, err
	}
	if key, err = generate(); err != nil {
		return key, err
	}
	der, err := x509.MarshalPKCS8PrivateKey(key)
	if err != nil {
		return key, err
	}
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return key, err
	}
	return key, errors.Join(pem.Encode(file, &pem.Block{Type: "PRIVATE KEY", Bytes: der}), file.Sync(), file.Close())
}

func parseTokenKeys(path string, data []byte) ([]ed25519.PublicKey, error) {
	var keys []ed25519.PublicKey
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		parsed, _ := x509.ParsePKIXPublicKey(block.Bytes) // a failure leaves it nil
		key, ok := parsed.(ed25519.PublicKey)
		if !ok {
			return nil, fmt.Errorf("%s holds a %s that is not an Ed25519 public key; give a file such as %s", path, block.Type, TokenKeysFile)
		}
		keys = append(keys, key)
	}
	if len(keys) == 0 {
		return nil, fmt.Errorf("%s holds no PEM public key; give a file such as %s", path, TokenKeysFile)
	}
	return keys, nil
}
