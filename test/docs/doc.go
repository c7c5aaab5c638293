// Package docs checks that what the manual points to exists. The commands in
// the manual are run by test/e2e and test/sdk.
package docs
