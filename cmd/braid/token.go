package main

import (
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/braid/braid/internal/auth/pki"
	"github.com/braid/braid/internal/auth/token"
	"github.com/braid/braid/internal/operator"
	"github.com/braid/braid/internal/render"
	authv1 "github.com/braid/braid/pkg/gen/braid/auth/v1"
)

func tokenCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "token", Short: "Make and revoke the tokens of clients"}
	cmd.AddCommand(tokenCreateCommand(), tokenInspectCommand(), tokenRevokeCommand(), tokenRevokedCommand())
	return cmd
}

func tokenCreateCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "create NAME",
		Short: "Print a new token for the person or program called NAME",
		Long: `Print a new token. This needs the signing key, but no running cluster.

Each right covers the topics whose names begin with a prefix, and '*' covers all.
Admin includes produce and consume, and --admin '*' also operates the cluster.
A token with no rights can read metrics, members and the ring.`,
		Example: `  export BRAID_TOKEN=$(braid token create alice --admin '*')
  braid token create billing --produce invoices. --consume orders. --expires 90d`,
		Args: cobra.ExactArgs(1),
	}
	var prefixes token.Prefixes
	flags := cmd.Flags()
	flags.Func("produce", "allow producing to topics with these `prefixes`", appendPrefixes(&prefixes.Produce))
	flags.Func("consume", "allow consuming topics with these `prefixes`", appendPrefixes(&prefixes.Consume))
	flags.Func("admin", "allow anything on topics with these `prefixes`", appendPrefixes(&prefixes.Admin))
	lifetime := age(30 * render.Day)
	flags.Var(&lifetime, "expires", "how long the token lasts, such as 12h or 90d")
	keyFile := flags.String("key", filepath.Join(defaultCertsDir, pki.SigningKeyFile), "PEM `file` of the signing key")
	out := outputFlag(cmd)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		key, err := pki.ReadSigningKey(*keyFile)
		if errors.Is(err, fs.ErrNotExist) {
			return fmt.Errorf("%w; give --key the %s that `braid certs` made", err, pki.SigningKeyFile)
		}
		if err != nil {
			return err
		}
		text, grant, err := token.Issue(key, args[0], prefixes, time.Duration(lifetime))
		if err != nil {
			return err
		}
		if !out.json() {
			fmt.Fprintf(cmd.ErrOrStderr(), "Token %s expires at %s. Keep its id, to revoke it.\n", grant.ID, grant.Expires.Format(time.RFC3339))
		}
		return out.print(cmd, struct {
			Token string `json:"token"`
			token.Grant
		}{text, grant}, func(t *render.Table) { t.Line("%s", text) })
	}
	return cmd
}

func appendPrefixes(to *[]string) func(string) error {
	return func(list string) error {
		for prefix := range strings.SplitSeq(list, ",") {
			// An unset shell variable must not grant everything.
			if prefix == "" || strings.Contains(strings.TrimSuffix(prefix, "*"), "*") {
				return errors.New("want the beginning of topic names, or '*' for all")
			}
			*to = append(*to, strings.TrimSuffix(prefix, "*"))
		}
		return nil
	}
}

func tokenInspectCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "inspect TOKEN",
		Short:   "Show what a token says, without checking its signature",
		Example: `  braid token inspect "$BRAID_TOKEN"`,
		Args:    cobra.ExactArgs(1),
	}
	out := outputFlag(cmd)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		grant, err := token.Inspect(args[0])
		if err != nil {
			return err
		}
		return out.print(cmd, grant, func(t *render.Table) {
			t.Row("Id:", grant.ID)
			t.Row("Subject:", grant.Subject)
			t.Row("Expires:", grant.Expires.Format(time.RFC3339))
			right := func(label string, prefixes []string) {
				if len(prefixes) > 0 {
					t.Row(label, strings.Join(prefixes, "* ")+"*")
				}
			}
			right("Produce:", grant.Produce)
			right("Consume:", grant.Consume)
			right("Admin:", grant.Admin)
		})
	}
	return cmd
}

func tokenRevokeCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "revoke ID|TOKEN",
		Short:   "Make every node refuse a token, and end the calls that use it",
		Example: "  braid token revoke NQ7JUAW4WRJOSEFA2JRPGWXL6W",
		Args:    cobra.ExactArgs(1),
	}
	r := remoteFlags(cmd)
	cmd.RunE = r.connected(func(cmd *cobra.Command, c *operator.Cluster, args []string) error {
		id := args[0]
		if grant, err := token.Inspect(id); err == nil {
			id = grant.ID
		}
		reply, err := c.Tokens().RevokeToken(cmd.Context(), &authv1.RevokeTokenRequest{Id: id})
		if err != nil {
			return err
		}
		return r.print(cmd, reply, func(t *render.Table) {
			t.Line("Revoked token %s.", id)
			if len(reply.GetUnreached()) > 0 {
				t.Line("These nodes did not answer, and learn of it when they return: %s", strings.Join(reply.GetUnreached(), ", "))
			}
		})
	})
	return cmd
}

func tokenRevokedCommand() *cobra.Command {
	cmd := &cobra.Command{Use: "revoked", Short: "List the revoked tokens", Example: "  braid token revoked"}
	r := remoteFlags(cmd)
	cmd.RunE = r.connected(func(cmd *cobra.Command, c *operator.Cluster, _ []string) error {
		reply, err := c.Tokens().ListRevocations(cmd.Context(), &authv1.ListRevocationsRequest{})
		if err != nil {
			return err
		}
		return r.print(cmd, reply, func(t *render.Table) {
			t.Row("ID", "REVOKED")
			for _, revoked := range reply.GetRevocations() {
				t.Row(revoked.GetId(), revoked.GetRevokeTime().AsTime().Format(time.RFC3339))
			}
		})
	})
	return cmd
}
