package membership

import (
	"fmt"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/braid/braid/pkg/swim"
)

// Attributes ride on every ping that a member sends, so they are kept small.
const (
	maxAttributes = 32
	maxKeyBytes   = 63
	maxValueBytes = 128
)

func checkAttributes(attributes swim.Attributes) error {
	if len(attributes) > maxAttributes {
		return fmt.Errorf("%d attributes are too many: a member has at most %d", len(attributes), maxAttributes)
	}
	for key, value := range attributes {
		if key == "" || len(key) > maxKeyBytes || strings.ContainsFunc(key, notForKey) {
			return fmt.Errorf("attribute key %.80q is not valid: use 1 to %d letters, digits, '.', '_', '-' or '/'", key, maxKeyBytes)
		}
		if len(value) > maxValueBytes || !utf8.ValidString(value) || strings.ContainsFunc(value, notForValue) {
			return fmt.Errorf("the value of attribute %q is not valid: use at most %d bytes of printable text", key, maxValueBytes)
		}
	}
	return nil
}

func notForKey(r rune) bool {
	return r > unicode.MaxASCII || !unicode.IsLetter(r) && !unicode.IsDigit(r) && !strings.ContainsRune("._-/", r)
}

func notForValue(r rune) bool { return !unicode.IsPrint(r) }
