// Package e2e tests the braid binary as its users run it: real processes, real
// ports and disks, and a real etcd.
package e2e
