package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	rebalancerv1 "github.com/braid/braid/pkg/gen/braid/rebalancer/v1"
	"github.com/braid/braid/test/proc"
)

var (
	shellBlock = regexp.MustCompile("(?ms)^```sh\n(.*?)^```")
	address    = regexp.MustCompile(`[\w.]+:740\d`)
)

// typist types the commands of a page of the manual, with a free loopback address for each of the page's.
type typist struct {
	t     *testing.T
	braid proc.Braid
	dir   string
	// blocks leaves out those with an ellipsis, which are not whole commands.
	blocks  []string
	addrs   map[string]string
	nodes   map[string]*proc.Process
	exports string
}

// openPage takes pairs of a text and what to type in its place, where DIR is the working directory.
func openPage(t *testing.T, page string, replace ...string) *typist {
	text, err := os.ReadFile(filepath.Join(proc.Root(t), "docs", page))
	require.NoError(t, err)
	r := &typist{t: t, braid: proc.Build(t), dir: t.TempDir(), addrs: map[string]string{}, nodes: map[string]*proc.Process{}}
	for _, match := range shellBlock.FindAllStringSubmatch(string(text), -1) {
		if block := strings.NewReplacer(append(replace, "\\\n", "")...).Replace(match[1]); !strings.Contains(block, "…") {
			r.blocks = append(r.blocks, strings.ReplaceAll(address.ReplaceAllStringFunc(block, r.addr), "DIR", r.dir))
		}
	}
	return r
}

func (r *typist) addr(written string) string {
	if r.addrs[written] == "" {
		r.addrs[written] = proc.FreeAddr(r.t)
	}
	return r.addrs[written]
}

// next runs a block, and returns what it printed. It does not wait for the nodes that it starts.
func (r *typist) next() (printed string) {
	r.t.Helper()
	block := r.blocks[0]
	r.blocks = r.blocks[1:]
	for line := range strings.Lines(block) {
		if words := strings.Fields(line); strings.HasPrefix(line, "braid serve ") {
			node := proc.NewProcess(r.t, r.braid.Binary, words[slices.Index(words, "--name")+1])
			node.Args = words[1:]
			if end := slices.IndexFunc(words, func(word string) bool { return word == "&" || word == "#" }); end > 0 {
				node.Args = words[1:end]
			}
			r.nodes[node.Name] = node.Start()
			continue
		}
		if strings.HasPrefix(line, "export ") {
			r.exports += line
			continue
		}
		shell := exec.CommandContext(r.t.Context(), "bash", "-e", "-o", "pipefail", "-c", r.exports+line)
		shell.Dir = r.dir
		shell.Env = proc.Environment(append(r.braid.Env, "no_proxy=*", "PATH="+filepath.Dir(r.braid.Binary)+":"+os.Getenv("PATH"))...)
		out, err := shell.CombinedOutput()
		require.NoError(r.t, err, "%s%s", line, out)
		printed += string(out)
	}
	return printed
}

func TestTheOperationsPageFormsAdoptsAndRecovers(t *testing.T) {
	page := openPage(t, "operations.md")
	page.braid = page.braid.With("BRAID_ADDR="+page.addr("127.0.0.1:7400"), "BRAID_YES=true")
	require.Contains(t, page.next(), "8 vnodes, replicas 3")
	page.braid.Must("cluster", "pause") // so that n2 and n3 stay a majority
	require.Contains(t, page.next(), "n4 holds the lease")
	page.braid.Must("cluster", "status", "--wait", proc.Patience.String())

	page.nodes["n2"].Kill()
	page.nodes["n3"].Kill()
	awaitStatus(t, page.braid, "no vnode has a leader", func(s *rebalancerv1.GetStatusResponse, _ int) bool {
		return !slices.ContainsFunc(s.GetVnodes(), func(v *rebalancerv1.VnodeSummary) bool { return v.GetLeader() != "" })
	})
	require.Contains(t, page.next(), "Recovered")
	require.Empty(t, page.blocks)
	awaitStatus(t, page.braid, "a cluster that is only degraded", func(_ *rebalancerv1.GetStatusResponse, code int) bool { return code == 3 })
}

func TestTheSecurityPageSecuresAClusterAndRevokesAToken(t *testing.T) {
	page := openPage(t, "security.md", "/var/lib/braid", "data", "--certs ", "--certs DIR/braid-certs/",
		"n1.example.com:7400", "10.0.0.1:7400", ",10.0.0.1", ",127.0.0.1", ",10.0.0.2", ",127.0.0.1", ",10.0.0.3", ",127.0.0.1")
	require.Contains(t, page.next(), "n3.example.com")
	page.next()
	require.Contains(t, page.next(), `"orders"`)
	require.Regexp(t, `(?s)Produce: +invoices\.\*.*Revoked token \w+`, page.next())
	require.Empty(t, page.blocks)
}

func TestTheBackupPageCopiesATopicInBothWays(t *testing.T) {
	page := openPage(t, "backup.md")
	source, target := page.braid.Dev("--nodes", "1"), page.braid.Dev("--nodes", "1", "--listen", page.addr("other:7400"))
	target.Addr = page.addr("other:7400")
	page.braid = page.braid.At(source)
	page.braid.Must("topic", "create", "orders")
	page.braid.MustPipe(strings.NewReader("paid\n"), "produce", "orders")

	require.Contains(t, page.next(), "The backup is whole")
	require.Empty(t, page.blocks)
	for _, topic := range []string{"orders", "orders-copy"} {
		require.Equal(t, "paid\n", page.braid.At(target).Must("consume", topic))
	}
}
