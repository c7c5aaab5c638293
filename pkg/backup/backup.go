// Package backup copies a topic to a stream and back: its settings, its records in each key's
// order, and where its consumer groups stand. It holds only a few batches at a time.
//
// It never passes off a part as the whole: a file that is cut short or damaged is refused, an
// import that fails deletes the topic that it made, and one that is killed leaves it marked.
//
// A file is a signature and frames. Integers are little-endian, and checksums are CRC-32C.
//
//	0  8 bytes  "BRAIDBAK"
//	8  u32      format version
//
// and each frame:
//
//	 0  u32  checksum of every frame's bytes 4 to 12 so far, which fixes their order
//	 4  u8   kind: 1 header, 2 group, 3 batch, 4 trailer
//	 5  u32  size of the payload
//	 9  u32  checksum of the payload
//	13       payload
//
// One header comes first, then the groups, then the batches as they were stored, then one
// trailer. The payloads other than batches are the messages of backup.proto.
package backup

import logv1 "github.com/braid/braid/pkg/gen/braid/log/v1"

// Summary says what a backup holds.
type Summary struct {
	Topic   string `json:"topic"`
	Records uint64 `json:"records"`
	Groups  int    `json:"groups"`
	// Expired names, after an export, the groups that retention had passed. They are left out,
	// and so begin at the start.
	Expired []string `json:"expired,omitempty"`
}

func summarize(header *logv1.BackupHeader, groups []*logv1.BackupGroup) Summary {
	return Summary{Topic: header.GetTopic().GetName(), Groups: len(groups)}
}
