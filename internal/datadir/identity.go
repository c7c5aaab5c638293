package datadir

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
)

// format is the version of everything in a data directory.
const format = 1

// identity is the content of the identity file.
type identity struct {
	Format   int     `json:"format"`
	Name     string  `json:"name"`
	Node     string  `json:"node"`
	Cluster  string  `json:"cluster,omitempty"`
	Stores   []Store `json:"stores,omitempty"`
	Checksum uint32  `json:"checksum"`
}

// sum catches damage that leaves valid JSON, such as a flipped bit in an id.
func (id identity) sum() uint32 {
	return crc32.ChecksumIEEE(fmt.Appendf(nil, "%d %q %q %q %q", id.Format, id.Name, id.Node, id.Cluster, id.Stores))
}

func (id identity) encode() ([]byte, error) {
	id.Checksum = id.sum()
	data, err := json.MarshalIndent(id, "", "  ")
	return append(data, '\n'), err
}

func decodeIdentity(data []byte) (identity, error) {
	var id identity
	err := json.Unmarshal(data, &id)
	switch {
	case id.Format > format:
		return id, fmt.Errorf("it has format %d, and this braid reads only up to %d; run the newer braid that wrote it", id.Format, format)
	case err != nil || id.Checksum != id.sum():
		return id, fmt.Errorf("its %s is damaged or was edited; restore that file, or %s", identityFile, rejoin)
	}
	return id, nil
}
