# The recipes here need only Go and make, with the tools that are pinned under tools/.
# The included files say what theirs need.
export CGO_ENABLED := 0

VERSION   ?= $(shell git describe --tags --always --dirty 2>/dev/null || echo devel)
PLATFORMS ?= linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
DIST      ?= dist
RELEASE_FLAGS ?= -trimpath

# The tests that start real processes.
E2E := $(addsuffix /...,$(wildcard ./test/e2e ./test/chaos))

.PHONY: build test e2e soak bench lint generate generate-go check-generated release clean help

build: ## Build bin/braid
	go build -o bin/braid ./cmd/braid

test: ## Run the unit, property and simulation tests
	go test $$(go list ./... | grep -Ev '/test/(e2e|chaos)')

# go test cannot tell that the binary under test has changed, hence -count.
e2e: ## Run the tests that start real processes
	go test -count 1 -p 1 -timeout 15m $(E2E)

SEEDS ?= 2000
CHAOS ?= 10m

# -v shows which seeds were running if a node panics.
soak: ## Run SEEDS simulated schedules, then real-process chaos for CHAOS
	go test -count 1 -timeout 0 -v ./test/sim/schedule -seeds $(SEEDS)
	go test -count 1 -timeout 0 -v ./test/chaos -for $(CHAOS)

bench: ## Measure Braid beside NATS
	go -C bench run . $(ARGS)

lint: bin/golangci-lint bin/buf ## Lint the Go code and the protos
	bin/golangci-lint run ./...
	cd bench && ../bin/golangci-lint run ./...
	bin/buf lint
	bin/buf format --diff --exit-code

generate: generate-go ## Generate all code from the protos

generate-go: bin/buf ## Generate only the Go code
	bin/buf format --write
	bin/buf generate

check-generated: generate ## Fail if generating changes what is committed
	@stale=$$(git status --porcelain -- proto pkg/gen sdk); test -z "$$stale" || \
		{ echo "$$stale"; echo "Generated code is stale: run 'make generate' and commit the result."; exit 1; }

release: ## Build an archive for each of PLATFORMS in dist/
	@set -e; for platform in $(PLATFORMS); do \
		name=braid-$(VERSION)-$${platform%/*}-$${platform#*/}; \
		echo $(DIST)/$$name.tar.gz; \
		GOOS=$${platform%/*} GOARCH=$${platform#*/} go build -buildvcs=auto -ldflags '-s -w' $(RELEASE_FLAGS) -o $(DIST)/$$name/braid ./cmd/braid; \
		cp -R $(wildcard README.md LICENSE docs) $(DIST)/$$name; \
		tar -C $(DIST) -czf $(DIST)/$$name.tar.gz $$name; \
		rm -r $(DIST)/$$name; \
	done
	cd $(DIST) && $(if $(shell command -v sha256sum),sha256sum,shasum -a 256) braid-$(VERSION)-*.tar.gz > SHA256SUMS

clean: ## Delete what was built
	rm -rf bin dist

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z0-9-]+:.*## / { printf "%-16s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

include sdk/sdk.mk

bin/buf: tools/buf/go.mod tools/buf/go.sum
	go -C tools/buf build -o $(CURDIR)/$@ github.com/bufbuild/buf/cmd/buf

bin/golangci-lint: tools/lint/go.mod tools/lint/go.sum
	go -C tools/lint build -o $(CURDIR)/$@ github.com/golangci/golangci-lint/v2/cmd/golangci-lint

include deploy/deploy.mk
