# The container image and the Compose stack. See docs/compose.md.

BRAID_IMAGE    ?= braid:local
DOCKER_COMPOSE ?= docker compose
export BRAID_IMAGE

# WITHOUT names services to leave out. With no Jaeger, the nodes export no traces.
ifneq ($(filter jaeger,$(WITHOUT)),)
compose-up: export OTEL_TRACES_EXPORTER = none
endif

compose = $(DOCKER_COMPOSE) --file deploy/compose/compose.yaml
compose_services = $(filter-out $(WITHOUT),$(shell $(compose) config --services))

.PHONY: image compose-up compose-down compose-clean compose-test

image: ## Build the container image, BRAID_IMAGE
	mkdir -p bin/image/data
	GOOS=linux go build -o bin/image/braid ./cmd/braid
	docker build --quiet --tag $(BRAID_IMAGE) --file deploy/compose/Dockerfile bin/image

# No node is ready until the cluster has formed, so the wait comes after init.
compose-up: build image ## Start the Compose stack, formed and ready
	$(compose) up --detach $(compose_services)
	$(compose) exec -T membership braid cluster init
	$(compose) up --wait $(compose_services)
	$(compose) exec -T membership braid cluster status --wait 2m
	@$(compose) ps --format 'table {{.Service}}\t{{.Ports}}'

compose-down: ## Stop the Compose stack, and keep its data
	$(compose) down

compose-clean: ## Stop the Compose stack, and delete its data
	$(compose) down --volumes

compose-test: ## Test the stack in a Docker engine of its own (Debian, as root)
	test/compose/install
	go test -tags compose -count 1 -timeout 15m -v -exec $(CURDIR)/test/compose/engine ./test/compose
