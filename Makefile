export CGO_ENABLED := 0

PROGRAMS := $(dir $(wildcard ./tools/chela*/main.go))
PREFIX ?= $(HOME)/.local
DIST ?= dist
RELEASE ?= v0.1.0

.PHONY: build run install dist test race e2e bench lint generate web baseline clean

build:
	go build -trimpath -ldflags=-s -o bin/ $(PROGRAMS)

# Opens the chat, and shows a link to the Control UI. Without a terminal, it runs one sample turn.
run: build
	@if [ -t 0 ] && [ -t 1 ]; then bin/chela chat; else bin/chela chat --sample; fi

# The program remembers this checkout, so that `chela plugins new` finds the SDK.
install:
	GOBIN="$(abspath $(DESTDIR)$(PREFIX))/bin" go install -trimpath \
		-ldflags="-s -X '$$(go list ./kernel/internal/cli/authoring).installedFrom=$$PWD'" $(PROGRAMS)

# PLATFORMS=linux/amd64 builds fewer.
dist:
	go run -trimpath ./tools/dist -out "$(DIST)" $(if $(PLATFORMS),-platforms '$(PLATFORMS)') $(PROGRAMS)

test:
	go test -trimpath ./...
	go -C plugins/decision/onnx test -trimpath ./...

# A package with neither goroutines nor locks is left to the tests of those that use it.
race: CONCURRENT = $(shell git grep -lE --untracked '^[[:space:]]*go [a-z]|\.Go[^[:alnum:]]|sync\.(RW)?Mutex' -- '*.go' ':!tools/e2e' ':!tools/bench' ':!plugins/decision/onnx')
race:
	CGO_ENABLED=1 go test -trimpath -race -vet=off $(addprefix ./,$(sort $(dir $(CONCURRENT))))
	CGO_ENABLED=1 go -C plugins/decision/onnx test -trimpath -race ./...

# Tests the built binary against real servers. RUN=Word picks tests by name; SLOW=1 adds those that download.
e2e: build node_modules
	CHELA_BIN=$(CURDIR)/bin/chela go test -trimpath -tags e2e -count=1 -timeout 30m $(if $(RUN),-v -run '$(RUN)') ./tools/e2e

# Measures the built binary beside OpenClaw. PARTS="speed stored" picks, and OPENCLAW=none leaves it out.
bench: build
	go run -trimpath ./tools/bench -chela bin/chela $(if $(OPENCLAW),-openclaw '$(OPENCLAW)') $(PARTS)

# With -trimpath the linter reuses what the tests compiled. Its cache holds paths, so checkouts must not share one.
lint: export GOLANGCI_LINT_CACHE := $(CURDIR)/.cache/lint
lint:
	GOFLAGS="$$(go env GOFLAGS) -trimpath" golangci-lint run --build-tags e2e ./...
	cd plugins/decision/onnx && GOFLAGS="$$(go env GOFLAGS) -trimpath" golangci-lint run ./...
	buf lint
	buf format --diff --exit-code
	buf breaking --against proto/baseline.binpb

generate:
	buf generate --template proto/buf.gen.yaml

# Rebuilds the browser bundles that the plugins embed. They are committed, so `make build` needs no Node.
web: node_modules
	npm run --silent build

node_modules: package-lock.json
	npm ci --no-audit --no-fund
	@touch $@

# Records what RELEASE promises, so that `make lint` and `make e2e` refuse a later change that would break it.
baseline: build
	buf breaking --against proto/baseline.binpb
	CHELA_BIN=$(CURDIR)/bin/chela RECORD_RELEASE=$(RELEASE) go test -trimpath -tags e2e -count=1 -timeout 30m -run '^TestRecordRelease$$' ./tools/e2e
	$(MAKE) e2e RUN=Released
	buf build --exclude-source-info -o proto/baseline.binpb

clean:
	rm -rf bin dist
