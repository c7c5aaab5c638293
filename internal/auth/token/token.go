// Package token makes and checks client tokens: JSON Web Tokens, signed with
// Ed25519, that grant rights on topics by prefix.
//
// It does no I/O and knows nothing of revocation. Nodes hold only public keys,
// so no node can make a token.
package token

import (
	"crypto/ed25519"
	"crypto/rand"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/golang-jwt/jwt/v5"
)

const (
	// MaxLifetime bounds a token's life, and so how long a revocation is kept.
	MaxLifetime = 366 * 24 * time.Hour
	// MaxBytes bounds an encoded token.
	MaxBytes = 16 << 10

	// clockSkew is how far the issuer's clock may be ahead of a node's.
	clockSkew = time.Hour
	issuer    = "braid"
)

// Right is a set of things that may be done to a topic.
type Right uint8

// The rights. Admin includes the other two.
const (
	Produce Right = 1 << iota
	Consume
	Admin
)

func (r Right) String() string {
	var names []string
	for i, name := range []string{"produce", "consume", "admin"} {
		if r&(1<<i) != 0 {
			names = append(names, name)
		}
	}
	return strings.Join(names, " or ")
}

// Prefixes lists, for each right, how the names of the topics that it covers
// begin. The empty prefix covers every topic, and for Admin the cluster itself.
type Prefixes struct {
	Produce []string `json:"produce,omitempty"`
	Consume []string `json:"consume,omitempty"`
	Admin   []string `json:"admin,omitempty"`
}

// Allow reports whether any of the wanted rights is held on topic. It is then
// also held on every name that begins with topic.
func (p Prefixes) Allow(wanted Right, topic string) bool {
	return p.any(wanted, func(prefix string) bool { return strings.HasPrefix(topic, prefix) })
}

// AllowSome reports whether any of the wanted rights is held on some topic.
func (p Prefixes) AllowSome(wanted Right) bool {
	return p.any(wanted, func(string) bool { return true })
}

func (p Prefixes) any(wanted Right, match func(prefix string) bool) bool {
	return slices.ContainsFunc(p.Admin, match) ||
		wanted&Produce != 0 && slices.ContainsFunc(p.Produce, match) ||
		wanted&Consume != 0 && slices.ContainsFunc(p.Consume, match)
}

// Grant is what a token says.
type Grant struct {
	// ID names the token in revocations and in the audit log.
	ID string `json:"id"`
	// Subject says whose token it is.
	Subject string    `json:"subject"`
	Expires time.Time `json:"expires"`
	Prefixes
}

type claims struct {
	jwt.RegisteredClaims
	Prefixes
}

func (c claims) grant() (Grant, error) {
	if c.ExpiresAt == nil || !IsID(c.ID) {
		return Grant{}, errMalformed
	}
	return Grant{c.ID, c.Subject, c.ExpiresAt.UTC(), c.Prefixes}, nil
}

var errMalformed = errors.New("this is not a Braid token, or it was cut short; use the whole line that `braid token create` printed")

// IsID reports whether text has the form of a token's id.
func IsID(text string) bool {
	return len(text) == 26 && strings.Trim(text, "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567") == ""
}

// Issue returns a new token and what it says.
func Issue(key ed25519.PrivateKey, subject string, prefixes Prefixes, lifetime time.Duration) (string, Grant, error) {
	if lifetime <= 0 || lifetime > MaxLifetime {
		return "", Grant{}, fmt.Errorf("a token must expire within %d days, and not at once", MaxLifetime/(24*time.Hour))
	}
	now := time.Now()
	c := claims{jwt.RegisteredClaims{
		Issuer:    issuer,
		ID:        rand.Text()[:26],
		Subject:   subject,
		IssuedAt:  jwt.NewNumericDate(now),
		ExpiresAt: jwt.NewNumericDate(now.Add(lifetime)),
	}, prefixes}
	text, err := jwt.NewWithClaims(jwt.SigningMethodEdDSA, c).SignedString(key)
	if err != nil {
		return "", Grant{}, err
	}
	if len(text) > MaxBytes {
		return "", Grant{}, fmt.Errorf("the token would be %d bytes, and the limit is %d; give fewer, shorter prefixes", len(text), MaxBytes)
	}
	grant, err := c.grant()
	return text, grant, err
}

// Inspect returns what a token says, without believing it.
func Inspect(text string) (Grant, error) {
	var c claims
	if _, _, err := jwt.NewParser().ParseUnverified(text, &c); err != nil {
		return Grant{}, errMalformed
	}
	return c.grant()
}

// Verify returns the grant of a token that one of keys has signed. The caller
// checks that it has not expired, then and for as long as it relies on it.
func Verify(text string, keys []ed25519.PublicKey) (Grant, error) {
	if len(text) > MaxBytes {
		return Grant{}, errMalformed
	}
	var trusted jwt.VerificationKeySet
	for _, key := range keys {
		trusted.Keys = append(trusted.Keys, key)
	}
	var c claims
	_, err := jwt.ParseWithClaims(text, &c, func(*jwt.Token) (any, error) { return trusted, nil },
		jwt.WithValidMethods([]string{jwt.SigningMethodEdDSA.Alg()}), jwt.WithoutClaimsValidation())
	if errors.Is(err, jwt.ErrTokenMalformed) {
		return Grant{}, errMalformed
	}
	if err != nil || c.Issuer != issuer {
		return Grant{}, errors.New("the token was not signed with this cluster's key; make one with `braid token create`")
	}
	grant, err := c.grant()
	if err == nil && time.Until(grant.Expires) > MaxLifetime+clockSkew {
		return Grant{}, errors.New("the token would outlive a revocation; check the clock of the machine that made it")
	}
	return grant, err
}
