export CGO_ENABLED := 0
# Property tests repeat from run to run; set another seed to explore.
export RAPID_SEED ?= 1

VERSION := $(shell tools/version.sh)
# gRPC's trace pages use templates, which make the linker keep every method. no_otel leaves out zitadel's tracing.
BUILD_FLAGS := -tags grpcnotrace,no_otel -trimpath -buildvcs=false
BUILD := go build $(BUILD_FLAGS) -ldflags '-s -w -X paddock/internal/version.stamp=$(VERSION)'
BIN := bin
BUF := go tool -modfile=tools/buf/go.mod buf
# By its path, so that GOOS below selects the code to check and not the linter to build.
LINT = $(shell go tool -modfile=tools/lint/go.mod -n golangci-lint)
GENERATED := proto internal/pb internal/tool/tools.json docs/tools.md internal/executor/secret/formats.go

PLATFORMS := darwin_amd64 darwin_arm64 linux_amd64 linux_arm64
SOURCE_DATE_EPOCH ?= $(shell git log -1 --format=%ct 2>/dev/null || date +%s)
DIST = go run $(BUILD_FLAGS) ./internal/dist -version '$(VERSION)' -date '$(SOURCE_DATE_EPOCH)'
# Placeholders, under a domain that cannot exist. Whoever publishes a release sets them.
HOMEPAGE := https://paddock.invalid
DOWNLOAD_BASE = $(HOMEPAGE)/releases/download/v$(VERSION)
REGISTRY_NAME := invalid.paddock/paddock
MAINTAINER := Paddock maintainers <maintainers@paddock.invalid>
PUBLISHER = -homepage "$$HOMEPAGE" -download-base "$$DOWNLOAD_BASE" -registry-name "$$REGISTRY_NAME" -maintainer "$$MAINTAINER"
# They reach the shell as variables, so that no character in them is syntax.
export PREFIX DESTDIR HOMEPAGE DOWNLOAD_BASE REGISTRY_NAME MAINTAINER

.PHONY: build install uninstall dist test-release scan vulncheck run test race fuzz crash soak conformance bench lint generate check-generated clean

build:
	$(BUILD) -o $(BIN)/paddock-executor ./cmd/executor
	$(BUILD) -o $(BIN)/paddock-gateway ./cmd/gateway
	$(BUILD) -o $(BIN)/paddock-desktopd ./cmd/desktopd
	$(BUILD) -o $(BIN)/adminctl ./cmd/adminctl

install: build
	@rm -rf build/install
	@$(DIST) stage build/install $(BIN)
	@build/install/install.sh

uninstall:
	@deploy/install.sh uninstall

dist:
	@$(DIST) $(PUBLISHER) check
	@for platform in $(PLATFORMS); do \
		GOOS=$${platform%_*} GOARCH=$${platform#*_} GOAMD64=v1 GOARM64=v8.0 \
			$(MAKE) --no-print-directory build BIN=build/$$platform VERSION='$(VERSION)' || exit; \
	done
	@rm -rf dist
	@$(DIST) $(PUBLISHER) pack dist $(addprefix build/,$(PLATFORMS))

# WORKSPACE reaches the shell as a variable, so that no character in it is syntax.
run: export PADDOCK_DEMO_DIR := $(value WORKSPACE)
run: build
	@tools/setup.sh run
	@bin/adminctl demo $${PADDOCK_DEMO_DIR:+-- "$$PADDOCK_DEMO_DIR"}

test:
	@tools/setup.sh test
	go test -count=1 -timeout 30m ./...

# Linux only. racewatch fails the run for a report from any process, and is first shown to.
RACE := go test -race -tags grpcnotrace,no_otel,netgo,osusergo -count=1
race: export CGO_ENABLED := 1
race:
	@tools/setup.sh test
	$(RACE) ./internal/e2e/racewatch
	go run ./internal/e2e/racewatch $(RACE) -timeout 90m -skip '^TestPlantedRace$$' ./...

# Runs each target that FUZZ matches. Go saves a failing input under the package's testdata/fuzz, as a seed.
# On a busy machine it sometimes reports the end of FUZZTIME itself as a failure, on a line with no file name.
FUZZ ?= .
FUZZTIME ?= 10s
fuzz:
	@failed=; listed=$$(go test -list '$(FUZZ)' ./...) || { echo "$$listed" | grep -v '^Test'; exit 1; }; \
	targets=$$(echo "$$listed" | awk '/^Fuzz/ { names[n++] = $$1 } /^ok/ { while (n) print $$2 ":" names[--n] }'); \
	test -n "$$targets" || { echo "No fuzz target matches FUZZ." >&2; exit 1; }; \
	for target in $$targets; do \
		echo "$$target"; \
		said=$$(go test -run '^$$' -fuzz "^$${target#*:}$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 200x "$${target%:*}" 2>&1) || \
			echo "$$said" | grep -qx ' *context deadline exceeded' || { echo "$$said"; failed="$$failed $$target"; }; \
	done; \
	test -z "$$failed" || { echo "Failed:$$failed" >&2; exit 1; }

crash:
	@tools/setup.sh test
	go test -count=1 -timeout 0 -v ./internal/e2e/crash -kills $(or $(KILLS),1000) -seed $(or $(SEED),1)

# Linux only.
soak:
	@tools/setup.sh test
	go test -count=1 -timeout 0 -tags soak -run '^TestSoak$$' -v ./internal/e2e -soak $(or $(FOR),30m)

conformance: export PADDOCK_NODE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/paddock-node22
conformance: export PATH := $(PADDOCK_NODE)/bin:$(PATH)
conformance:
	@tools/setup.sh conformance
	go test -count=1 -timeout 20m -tags conformance -v ./internal/e2e/conformance

test-release:
	@tools/setup.sh release
	go test -count=1 -timeout 60m -tags release -v ./internal/e2e/release -platforms '$(PLATFORMS)'

scan:
	tools/scan.sh

# It asks the Go vulnerability database, so it needs the network.
vulncheck:
	@govulncheck=$$(go tool -modfile=tools/vuln/go.mod -n govulncheck) && for os in linux darwin; do \
		GOOS=$$os "$$govulncheck" -tags grpcnotrace,no_otel ./cmd/... || exit; \
	done

bench: build
	@tools/setup.sh bench
	go run ./internal/bench $(BENCH)

lint:
	GOOS=linux $(LINT) run ./...
	GOOS=darwin $(LINT) run ./...
	GOOS=linux go vet ./...
	GOOS=darwin GOARCH=arm64 go vet ./...
	$(BUF) lint

generate:
	$(BUF) format -w
	$(BUF) generate
	$(BUF) generate --template internal/tool/gen/buf.gen.yaml
	go -C tools/secretrules run . ../../internal/executor/secret/formats.go

check-generated:
	@before=$$(find $(GENERATED) -type f -exec cksum {} + | sort); \
	$(MAKE) --no-print-directory generate || exit; \
	test "$$before" = "$$(find $(GENERATED) -type f -exec cksum {} + | sort)" || \
		{ echo "The generated files were out of date. Commit what make generate changed." >&2; exit 1; }
	go mod tidy -diff

clean:
	rm -rf bin build dist
