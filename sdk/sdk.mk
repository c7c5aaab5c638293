# The SDKs and the console's scripts. These targets need Node.js 26, and micromamba
# (or CONDA=conda) for Python's tools. They install into node_modules/ and bin/python/.
CONDA ?= micromamba

NODE_TOOLS   := node_modules/.package-lock.json
PYTHON_TOOLS := bin/python/.installed
PYTHON_PATH  := PATH="$(CURDIR)/bin/python/bin:$$PATH"
PYTHON_CODE  := sdk/python/src/braid/__init__.py sdk/python/src/braid/client.py sdk/python/examples bench/sdk test/sdk/testdata

# The SDKs hold the services that are not for peers, and the messages that those use.
PUBLIC_TYPES = braid.log.v1.ErrorDetail $(shell awk \
	'$$1 == "package" { pkg = substr($$2, 1, length($$2) - 1) } $$1 == "service" && $$2 !~ /^Peer/ { print pkg "." $$2 }' \
	proto/braid/*/v1/*.proto)

.PHONY: sdk-tools generate-sdk lint-sdk sdk test-sdk test-console

sdk-tools: $(NODE_TOOLS) $(PYTHON_TOOLS)

generate: generate-sdk

generate-sdk: bin/buf sdk-tools ## Generate the TypeScript and Python code
	bin/buf build --output bin/public.binpb $(addprefix --type ,$(PUBLIC_TYPES))
	bin/buf generate bin/public.binpb --template sdk/typescript/buf.gen.yaml
	rm -rf sdk/python/src/braid/*/
	$(PYTHON_PATH) python -m grpc_tools.protoc --descriptor_set_in bin/public.binpb \
		$(foreach plugin,python grpc_python mypy mypy_grpc,--$(plugin)_out sdk/python/src) \
		--mypy_opt quiet --mypy_grpc_opt quiet $$(bin/buf ls-files bin/public.binpb)

lint-sdk: sdk-tools ## Lint and type-check the TypeScript, the Python and the console
	npx tsc --project sdk
	npx tsc --project internal/console
	npx eslint --config sdk/eslint.config.js sdk internal/console test/console test/sdk bench/sdk
	$(PYTHON_PATH) ruff check --no-cache --config sdk/python/pyproject.toml $(PYTHON_CODE)
	$(PYTHON_PATH) ruff format --no-cache --config sdk/python/pyproject.toml --diff $(PYTHON_CODE)
	$(PYTHON_PATH) mypy --config-file sdk/python/pyproject.toml --cache-dir bin/mypy $(PYTHON_CODE)

sdk: sdk-tools ## Build both SDKs' packages in dist/sdk/
	rm -rf dist/sdk && mkdir -p dist/sdk
	npm pack --loglevel warn --workspace braid-sdk --pack-destination dist/sdk
	$(PYTHON_PATH) python -m build --quiet --no-isolation --outdir dist/sdk sdk/python

test-sdk: sdk ## Run the installed SDKs' examples, and the docs' curl and grpcurl lines (needs curl and jq)
	$(PYTHON_PATH) go test -count 1 -tags sdk ./test/sdk

test-console: build $(NODE_TOOLS) ## Test the console in Chromium, from PATH or $CHROMIUM
	node --test --test-concurrency 1 --test-reporter spec test/console/*.test.ts

sdk/typescript/dist: $(NODE_TOOLS) $(shell find sdk/typescript/src -type f)
	npm run prepack --workspace braid-sdk

$(NODE_TOOLS): package-lock.json
	npm ci --prefer-offline --ignore-scripts --no-audit --no-fund

$(PYTHON_TOOLS): sdk/python/environment.yml
	rm -rf bin/python
	$(CONDA) env create --quiet --yes --prefix $(CURDIR)/bin/python --file $<
	touch $@
