package inventory

import (
	"maps"
	"math"
)

// horizonKey names the entry whose End is a topic's horizon. No segment has that number.
func horizonKey(topic uint64) Key { return Key{Topic: topic, Segment: math.MaxUint64} }

// gone stands for every entry that has been dropped: a tombstone that no assignment outranks.
var gone = Entry{Flags: Fenced | Forgotten, Removed: math.MaxUint64}

// RaiseHorizon notes that a topic's segments below a number are gone for good, so that one entry
// can take the place of all their tombstones. The copies that are present keep their own.
func (v *Inventory) RaiseHorizon(topic, horizon uint64) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if key := horizonKey(topic); horizon > v.entries[key].End {
		v.put(key, Entry{End: horizon})
	}
}

// The methods below need v.mu.

func (v *Inventory) belowHorizon(key Key) bool {
	return key.Segment < v.entries[horizonKey(key.Topic)].End
}

func (v *Inventory) dropTombstones() {
	maps.DeleteFunc(v.entries, func(key Key, e Entry) bool { return !e.Is(Present) && v.belowHorizon(key) })
}
