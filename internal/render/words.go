package render

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"google.golang.org/protobuf/types/known/timestamppb"
)

// Day is the longest unit of a duration.
const Day = 24 * time.Hour

// Age writes whole days as days.
func Age(d time.Duration) string {
	if d > 0 && d%Day == 0 {
		return strconv.Itoa(int(d/Day)) + "d"
	}
	return d.String()
}

// Records counts them in words.
func Records(count uint64) string {
	return humanize.Comma(int64(count)) + " " + english.PluralWord(int(count), "record", "")
}

// Attributes lists them as key=value, in order.
func Attributes(attributes map[string]string) string {
	var pairs []string
	for _, key := range slices.Sorted(maps.Keys(attributes)) {
		pairs = append(pairs, key+"="+attributes[key])
	}
	return strings.Join(pairs, ",")
}

// enumWord turns STATUS_ALIVE into "alive".
func enumWord(value fmt.Stringer) string {
	name := value.String()
	return strings.ToLower(name[strings.LastIndexByte(name, '_')+1:])
}

// nodeList names the nodes with the given ids.
func nodeList(names map[string]string, ids ...string) string {
	if len(ids) == 0 {
		return "-"
	}
	list := slices.Clone(ids)
	for i, id := range ids {
		if name, ok := names[id]; ok {
			list[i] = name
		}
	}
	return strings.Join(list, ",")
}

func describeTime(t *timestamppb.Timestamp) string { return t.AsTime().Format(time.RFC3339) }
