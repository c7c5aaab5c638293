package main

import (
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/braid/braid/internal/auth/pki"
	"github.com/braid/braid/internal/render"
)

const defaultCertsDir = "braid-certs"

func certsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "certs [HOST[,HOST...]]...",
		Short: "Make or renew the TLS material of a cluster",
		Long: `Make an authority and a token key in --dir, unless they are there, and a
directory for each argument that holds all that one node needs.

An argument lists the host names and IP addresses by which clients reach that
node. Repeating it renews the certificate, which a running node picks up.
Whoever has ca-key.pem or token-key.pem controls the cluster: keep them off the nodes.`,
		Example: `  braid certs n1.example.com,10.0.0.1 n2.example.com,10.0.0.2 n3.example.com,10.0.0.3
  braid serve --certs braid-certs/n1.example.com --listen 10.0.0.1:7400 --name n1 --data data`,
		Args: cobra.ArbitraryArgs,
	}
	dir := cmd.Flags().String("dir", defaultCertsDir, "`directory` of the authority")
	days := cmd.Flags().Uint16("days", 825, "how long the nodes' certificates last")
	out := outputFlag(cmd)

	cmd.RunE = func(cmd *cobra.Command, nodes []string) error {
		authority, err := pki.OpenAuthority(*dir)
		if err != nil {
			return err
		}
		made := struct {
			Authority  string   `json:"authority"`
			SigningKey string   `json:"signingKey"`
			Nodes      []string `json:"nodes"`
		}{filepath.Join(*dir, pki.AuthorityFile), filepath.Join(*dir, pki.SigningKeyFile), []string{}}
		for _, hosts := range nodes {
			nodeDir, err := authority.Issue(strings.Split(hosts, ","), time.Duration(*days)*render.Day)
			if err != nil {
				return err
			}
			made.Nodes = append(made.Nodes, nodeDir)
		}
		return out.print(cmd, made, func(t *render.Table) {
			for _, nodeDir := range made.Nodes {
				t.Row("For a node:", "braid serve --certs "+nodeDir)
			}
			t.Row("For clients:", "--tls-ca "+made.Authority)
			t.Row("For a token:", "braid token create NAME --admin '*' --key "+made.SigningKey)
		})
	}
	return cmd
}
