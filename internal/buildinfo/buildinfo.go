// Package buildinfo says which build of Braid is running.
package buildinfo

import "runtime/debug"

// Version returns the version that the Go toolchain stamped into the binary:
// a tag, or a pseudo-version that ends in the commit.
func Version() string {
	info, ok := debug.ReadBuildInfo()
	if !ok || info.Main.Version == "" {
		return "(devel)"
	}
	return info.Main.Version
}
