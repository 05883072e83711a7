export CGO_ENABLED := 0
# Property tests repeat from run to run; set another seed to explore.
export RAPID_SEED ?= 1

VERSION := $(shell git describe --always --dirty 2>/dev/null || echo dev)
# gRPC's trace pages use templates, which make the linker keep every method. no_otel leaves out zitadel's tracing.
BUILD := go build -tags grpcnotrace,no_otel -trimpath -ldflags '-s -w -X paddock/internal/version.stamp=$(VERSION)'
BUF := go tool -modfile=tools/buf/go.mod buf
# By its path, so that GOOS below selects the code to check and not the linter to build.
LINT = $(shell go tool -modfile=tools/lint/go.mod -n golangci-lint)
GENERATED := proto internal/pb internal/tool/tools.json docs/tools.md internal/executor/secret/formats.go

PREFIX ?= $(HOME)/.local
PROGRAMS := paddock-executor paddock-gateway paddock-desktopd adminctl

.PHONY: build install uninstall run test race fuzz conformance bench lint generate check-generated clean

build:
	$(BUILD) -o bin/paddock-executor ./cmd/executor
	$(BUILD) -o bin/paddock-gateway ./cmd/gateway
	$(BUILD) -o bin/paddock-desktopd ./cmd/desktopd
	$(BUILD) -o bin/adminctl ./cmd/adminctl

# The directory reaches the shell as a variable, so that no character in it is syntax.
install uninstall: export TARGET := $(DESTDIR)$(PREFIX)

# A rename replaces a program that is running, and never leaves half of one.
install: build
	@mkdir -p "$$TARGET/bin" "$$TARGET/share/bash-completion/completions" "$$TARGET/share/zsh/site-functions" "$$TARGET/share/fish/vendor_completions.d"
	@for program in $(PROGRAMS); do \
		install -m 755 bin/$$program "$$TARGET/bin/.$$program" && mv -f "$$TARGET/bin/.$$program" "$$TARGET/bin/$$program" || exit; \
	done
	@bin/adminctl completion bash > "$$TARGET/share/bash-completion/completions/adminctl"
	@bin/adminctl completion zsh > "$$TARGET/share/zsh/site-functions/_adminctl"
	@bin/adminctl completion fish > "$$TARGET/share/fish/vendor_completions.d/adminctl.fish"
	@echo "Installed in $$TARGET/bin. Next: adminctl doctor, then adminctl setup CLIENT --workspace DIR"

uninstall:
	@cd "$$TARGET" && rm -f $(addprefix bin/,$(PROGRAMS)) share/bash-completion/completions/adminctl \
		share/zsh/site-functions/_adminctl share/fish/vendor_completions.d/adminctl.fish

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
FUZZ ?= .
FUZZTIME ?= 10s
fuzz:
	@failed=; listed=$$(go test -list '$(FUZZ)' ./...) || { echo "$$listed" | grep -v '^Test'; exit 1; }; \
	targets=$$(echo "$$listed" | awk '/^Fuzz/ { names[n++] = $$1 } /^ok/ { while (n) print $$2 ":" names[--n] }'); \
	test -n "$$targets" || { echo "No fuzz target matches FUZZ." >&2; exit 1; }; \
	for target in $$targets; do \
		echo "$$target"; \
		go test -run '^$$' -fuzz "^$${target#*:}$$" -fuzztime $(FUZZTIME) -fuzzminimizetime 200x "$${target%:*}" || failed="$$failed $$target"; \
	done; \
	test -z "$$failed" || { echo "Failed:$$failed" >&2; exit 1; }

conformance: export PADDOCK_NODE := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/paddock-node22
conformance: export PATH := $(PADDOCK_NODE)/bin:$(PATH)
conformance:
	@tools/setup.sh conformance
	go test -count=1 -timeout 20m -tags conformance -v ./internal/e2e/conformance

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
	rm -rf bin
