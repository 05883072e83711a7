export CGO_ENABLED := 0

VERSION := $(shell git describe --always --dirty 2>/dev/null || echo dev)
BUILD := go build -trimpath -ldflags '-s -w -X paddock/internal/version.Name=$(VERSION)'
BUF := go tool -modfile=tools/buf/go.mod buf
LINT := go tool -modfile=tools/lint/go.mod golangci-lint

.PHONY: build generate

build:
	$(BUILD) -o bin/paddock-executor ./cmd/executor
	$(BUILD) -o bin/paddock-gateway ./cmd/gateway
	$(BUILD) -o bin/adminctl ./cmd/adminctl

generate:
	$(BUF) format -w
	$(BUF) generate
	$(BUF) generate --template internal/tool/gen/buf.gen.yaml
