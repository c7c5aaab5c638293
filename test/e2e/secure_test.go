package e2e

import (
	"crypto/tls"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid/braid/internal/auth/pki"
	"github.com/braid/braid/test/proc"
)

func TestASecuredClusterServesOnlyTokenHolders(t *testing.T) {
	braid, certs := proc.Build(t), t.TempDir()
	braid.Must("certs", "--dir", certs, "etcd,127.0.0.1", "n1,127.0.0.1", "n2,127.0.0.1", "n3,127.0.0.1")
	authority := filepath.Join(certs, "ca.pem")
	roots, err := pki.ReadAuthorities(authority)
	require.NoError(t, err)

	etcd, etcdFiles := proc.Etcd(t), pki.InDir(filepath.Join(certs, "etcd"))
	for i, arg := range etcd.Args {
		etcd.Args[i] = strings.Replace(arg, "http://"+etcd.Addr, "https://"+etcd.Addr, 1)
	}
	etcd.Args = append(etcd.Args, "--client-cert-auth", "--trusted-ca-file", authority, "--cert-file", etcdFiles.Certificate, "--key-file", etcdFiles.Key)
	etcd.Start()

	var nodes []*proc.Process
	for _, name := range []string{"n1", "n2", "n3"} {
		node := braid.Node(name, "--certs", filepath.Join(certs, name), "--etcd", "https://"+etcd.Addr)
		nodes = append(nodes, node)
		node.Args, node.TLS = append(node.Args, "--join", nodes[0].Addr), &tls.Config{RootCAs: roots}
		node.Start().AwaitLive()
	}

	newToken := func(args ...string) string {
		return strings.TrimSpace(braid.Must(append([]string{"token", "create", "--key", filepath.Join(certs, "token-key.pem")}, args...)...))
	}
	plain := braid.At(nodes[1])
	anonymous := plain.With("BRAID_TLS_CA=" + authority)
	admin := anonymous.With("BRAID_TOKEN=" + newToken("alice", "--admin", "*"))
	appToken := newToken("billing", "--produce", "invoices.", "--consume", "invoices.,main-")
	app := anonymous.With("BRAID_TOKEN=" + appToken)

	requireRefused(t, plain.Run("cluster", "init"), "--tls-ca")
	requireRefused(t, plain.Run("cluster", "init", "--tls"), "unknown authority|not trusted", "--tls-ca")
	requireRefused(t, anonymous.Run("cluster", "init"), "braid token create")
	requireRefused(t, app.Run("cluster", "init"), `--admin '\*'`)
	admin.Must("cluster", "init")
	for _, node := range nodes {
		node.AwaitReady()
	}
	runMainJob(t, admin)

	admin.Must("topic", "create", "invoices.eu")
	app.MustPipe(strings.NewReader("due\n"), "produce", "invoices.eu")
	require.Equal(t, "due\n", app.Must("consume", "invoices.eu"))
	require.Contains(t, app.Must("consume", "main-job"), "first")
	for _, node := range nodes {
		curl := func(procedure, request string) string {
			return run(t, "", "curl", "--silent", "--show-error", "--fail-with-body", "--noproxy", "*", "--cacert", authority,
				"--oauth2-bearer", appToken, "--json", request, "https://"+node.Addr+"/braid.log.v1.LogService/"+procedure)
		}
		curl("Produce", `{"topic": "invoices.eu", "records": [{"valueText": "from `+node.Name+`"}]}`)
		require.Contains(t, curl("Fetch", `{"topic": "invoices.eu", "text": true}`), "from "+node.Name)
	}
	requireRefused(t, app.Pipe(strings.NewReader("x\n"), "produce", "main-job"), "no produce right")
	requireRefused(t, app.Run("topic", "delete", "invoices.eu", "--yes"), "no admin right")
	require.Regexp(t, "audit.*DeleteTopic caller=billing.*permission_denied", nodes[1].Log())

	admin.Must("token", "revoke", appToken)
	for _, node := range nodes {
		requireRefused(t, app.At(node).Run("consume", "invoices.eu"), "revoked")
	}
}
