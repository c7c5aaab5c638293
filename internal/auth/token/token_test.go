package token_test

import (
	"crypto/ed25519"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/stretchr/testify/require"

	"github.com/braid/braid/internal/auth/token"
)

func TestRightsFollowPrefixesAndAdminIncludesTheOthers(t *testing.T) {
	p := token.Prefixes{Produce: []string{"orders."}, Consume: []string{"logs"}, Admin: []string{"team."}}
	require.True(t, p.Allow(token.Produce, "orders.eu"))
	require.False(t, p.Allow(token.Produce, "orders"))
	require.False(t, p.Allow(token.Consume, "orders.eu"))
	require.True(t, p.Allow(token.Produce|token.Consume, "logs"))
	require.False(t, p.Allow(token.Admin, "logs"))
	require.True(t, p.Allow(token.Consume, "team.x"))
	require.False(t, p.Allow(token.Admin, ""), "admin of a prefix is not admin of the cluster")
	require.False(t, token.Prefixes{}.AllowSome(token.Produce|token.Consume))
}

func TestOnlyAWholeTokenFromATrustedKeyVerifies(t *testing.T) {
	public, private, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	other, _, err := ed25519.GenerateKey(nil)
	require.NoError(t, err)
	text, issued, err := token.Issue(private, "alice", token.Prefixes{Admin: []string{""}}, time.Hour)
	require.NoError(t, err)

	grant, err := token.Verify(text, []ed25519.PublicKey{other, public})
	require.NoError(t, err)
	require.Equal(t, issued, grant)

	_, err = token.Verify(text, []ed25519.PublicKey{other})
	require.ErrorContains(t, err, "not signed with this cluster's key")

	sign := func(method jwt.SigningMethod, key any, expires any) string {
		text, err := jwt.NewWithClaims(method, jwt.MapClaims{"iss": "braid", "jti": issued.ID, "exp": expires}).SignedString(key)
		require.NoError(t, err)
		return text
	}
	for name, bad := range map[string]string{
		"empty":       "",
		"cut short":   text[:len(text)-4],
		"unsigned":    sign(jwt.SigningMethodNone, jwt.UnsafeAllowNoneSignatureType, issued.Expires.Unix()),
		"symmetric":   sign(jwt.SigningMethodHS256, []byte(public), issued.Expires.Unix()),
		"no expiry":   sign(jwt.SigningMethodEdDSA, private, nil),
		"a long life": sign(jwt.SigningMethodEdDSA, private, time.Now().Add(2*token.MaxLifetime).Unix()),
		"oversized":   text + strings.Repeat("A", token.MaxBytes),
	} {
		_, err := token.Verify(bad, []ed25519.PublicKey{public})
		require.Error(t, err, name)
	}
}
