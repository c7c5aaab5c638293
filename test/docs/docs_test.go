package docs

import (
	"io/fs"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

var (
	repository = os.DirFS("../..")

	codeBlock   = regexp.MustCompile("(?ms)^```.*?^```")
	link        = regexp.MustCompile(`\]\(([^):]+)\)`) // with no scheme, so relative
	heading     = regexp.MustCompile(`(?m)^#+ (.+)$`)
	punctuation = regexp.MustCompile(`[^\w -]`)
)

// read returns the files that match the patterns, by path.
func read(t *testing.T, patterns ...string) map[string]string {
	t.Helper()
	files := map[string]string{}
	for _, pattern := range patterns {
		names, err := fs.Glob(repository, pattern)
		require.NoError(t, err)
		require.NotEmpty(t, names, pattern)
		for _, name := range names {
			text, err := fs.ReadFile(repository, name)
			require.NoError(t, err)
			files[name] = string(text)
		}
	}
	return files
}

// find returns what pattern captures outside the code blocks of page.
func find(pattern *regexp.Regexp, page string) (found []string) {
	for _, match := range pattern.FindAllStringSubmatch(codeBlock.ReplaceAllString(page, ""), -1) {
		found = append(found, match[1])
	}
	return found
}

func anchors(page string) []string {
	titles := find(heading, page)
	for i, title := range titles {
		titles[i] = strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(title), ""), " ", "-")
	}
	return titles
}

func TestEveryRelativeLinkAndAnchorResolves(t *testing.T) {
	pages := read(t, "*.md", "docs/*.md", "sdk/*/README.md")
	for name, page := range pages {
		for _, target := range find(link, page) {
			file, anchor, _ := strings.Cut(target, "#")
			resolved := name
			if file != "" {
				resolved = path.Join(path.Dir(name), file)
			}
			_, err := fs.Stat(repository, resolved)
			if assert.NoError(t, err, "%s links to %s", name, target) && anchor != "" {
				assert.Contains(t, anchors(pages[resolved]), anchor, "%s links to %s", name, target)
			}
		}
	}
}

func TestTheREADMEListsEveryPage(t *testing.T) {
	listed := find(link, read(t, "README.md")["README.md"])
	for name := range read(t, "docs/*.md") {
		assert.Contains(t, listed, name)
	}
}
