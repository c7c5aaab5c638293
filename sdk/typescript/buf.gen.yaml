# Run from the root of the repository, by `make generate`.
version: v2
clean: true
plugins:
  - local: node_modules/.bin/protoc-gen-es
    out: sdk/typescript/src/gen
    opt: [target=ts, import_extension=js, json_types=true]
