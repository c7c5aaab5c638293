// Package compose tests the Compose stack of deploy/compose as its users run it.
//
// The test of the running stack has the build tag "compose", and `make
// compose-test` gives it a Docker engine. It never touches a stack that it did
// not start. The checks of the dashboards' files need neither.
package compose
