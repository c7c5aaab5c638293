//go:build sdk

package sdk_test

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/braid/braid/test/proc"
)

const (
	shellBlocks = "(?ms)^```sh\n(.*?)^```"
	curlLines   = `(?m)^((?:grp)?curl (?:.*\\\n)*.*)`
)

// excerpts returns what pattern captures in a page of the docs, with node's
// address in place of every other.
func excerpts(t *testing.T, page, pattern string, node *proc.Process) []string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(proc.Root(t), "docs", page))
	require.NoError(t, err)
	text = regexp.MustCompile(`[\w.-]+:7400`).ReplaceAll(text, []byte(node.Addr))
	var found []string
	for _, match := range regexp.MustCompile(pattern).FindAllSubmatch(text, -1) {
		found = append(found, string(match[1]))
	}
	return found
}

func TestTheAPIPageRunsFromTopToBottom(t *testing.T) {
	braid := proc.Build(t)
	dev := braid.Dev()
	out := shell(t, t.TempDir(), strings.Join(excerpts(t, "api.md", shellBlocks, dev), ""))

	require.Contains(t, out, "paid\nshipped\n", "grpcurl's stream")
	require.Contains(t, out, "REASON_UNKNOWN_TOPIC")
	require.Equal(t, "paid\nshipped\n", braid.At(dev).Must("consume", "orders"), "the retry stored nothing")
}

func TestTheMembershipPageSetsAnAttribute(t *testing.T) {
	node := proc.Build(t).Serve("b", "--attr", "tier=hot")
	lines := excerpts(t, "membership.md", curlLines, node)
	require.Len(t, lines, 2)

	require.JSONEq(t, `{"tier": "hot"}`, shell(t, t.TempDir(), lines[0]+" | jq '.members[0].attributes'"))
	require.JSONEq(t, `{"rack": "r3"}`, shell(t, t.TempDir(), lines[1]+" | jq .member.attributes"))
}

func TestTheGroupsPageConsumesAndCommits(t *testing.T) {
	braid := proc.Build(t)
	dev := braid.Dev("--nodes", "1")
	braid.At(dev).Must("topic", "create", "orders")
	braid.At(dev).MustPipe(strings.NewReader("paid\n"), "produce", "orders")
	lines := excerpts(t, "groups.md", curlLines, dev)
	require.Len(t, lines, 2)

	// The stream stays open while its receipt is committed.
	require.JSONEq(t, "{}", shell(t, t.TempDir(), `exec 3< <(exec `+lines[0]+`)
		trap "kill $!" EXIT
		receipt=$(grep -m 1 '"receipt"' <&3 | cut -d '"' -f 4)
		`+strings.Replace(lines[1], "RECEIPT", `'"$receipt"'`, 1)))
}

func TestTheSecurityPageCallsWithAToken(t *testing.T) {
	dir := t.TempDir()
	node, env := securedCluster(t, dir)
	lines := excerpts(t, "security.md", curlLines, node)
	require.Len(t, lines, 1)

	require.Equal(t, "orders\n", shell(t, dir, lines[0]+" | jq -r .topic.name", env...))
}
