version: v2
clean: true
managed:
  enabled: true
  override:
    - file_option: go_package_prefix
      value: github.com/braid/braid/pkg/gen
plugins:
  - local: [go, tool, protoc-gen-go]
    out: pkg/gen
    opt: paths=source_relative
  - local: [go, tool, protoc-gen-connect-go]
    out: pkg/gen
    opt: paths=source_relative
