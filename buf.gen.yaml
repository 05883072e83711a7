version: v2
plugins:
  - local: [go, tool, protoc-gen-go]
    out: .
    opt: module=paddock
  # Without the embedded stubs, an rpc that has no handler does not compile.
  - local: [go, tool, protoc-gen-go-grpc]
    out: .
    opt: [module=paddock, require_unimplemented_servers=false]
