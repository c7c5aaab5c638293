package docs

import (
	"maps"
	"path"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var quoted = regexp.MustCompile("`([\\w./]+)`")

func TestTheSpecificationsNameFunctionsThatExistAreTestedAndAreCalled(t *testing.T) {
	table, _, _ := strings.Cut(read(t, "docs/specifications.md")["docs/specifications.md"], "\n## ")
	var (
		source    string // of the packages that the latest heading links to
		functions int
	)
	for row := range strings.Lines(table) {
		cells := strings.Split(row, "|")
		if len(cells) != 6 || !strings.Contains(row, "`") {
			continue
		}
		if dirs := find(link, cells[2]); len(dirs) > 0 {
			source = ""
			for _, dir := range dirs {
				source += strings.Join(slices.Collect(maps.Values(read(t, path.Join("docs", dir, "*.go")))), "")
			}
			continue
		}
		functions++
		names, tests, users := find(quoted, cells[2]), find(quoted, cells[3]), find(quoted, cells[4])
		require.True(t, len(names) > 0 && len(tests) > 0 && len(users) == 1, row)
		user, called := read(t, "services/"+users[0])["services/"+users[0]], false
		for _, name := range slices.Concat(names, tests) {
			receiver, function, isMethod := strings.Cut(name, ".")
			if !isMethod {
				receiver, function = `\w+`, name
			}
			assert.True(t, regexp.MustCompile(`func (\(\w+ \*?`+receiver+`(\[.*\])?\) )?`+function+`[(\[]`).MatchString(source), "there is no %s", name)
			called = called || regexp.MustCompile(`\.`+function+`\b`).MatchString(user)
		}
		assert.True(t, called, "%s calls none of %v", users[0], names)
	}
	require.Equal(t, 31, functions, "the five modules have that many")
}
