package check

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

// Preserve saves the history of a failed run, and logs by name, in a new directory under the
// system's temporary one. It returns a sentence that tells a person where.
func (h *History) Preserve(seed uint64, logs map[string]string) string {
	dir, err := os.MkdirTemp("", fmt.Sprintf("braid-seed-%d-", seed))
	if err == nil {
		err = h.save(dir, logs)
	}
	if err != nil {
		return fmt.Sprintf("seed %d failed, and its history could not be saved: %v", seed, err)
	}
	return fmt.Sprintf("seed %d failed; its history and logs are in %s", seed, dir)
}

func (h *History) save(dir string, logs map[string]string) error {
	h.mu.Lock()
	data, err := json.MarshalIndent(h.log, "", " ")
	h.mu.Unlock()
	err = errors.Join(err, os.WriteFile(filepath.Join(dir, "history.json"), data, 0o644))
	for name, text := range logs {
		err = errors.Join(err, os.WriteFile(filepath.Join(dir, name+".log"), []byte(text), 0o644))
	}
	return err
}
