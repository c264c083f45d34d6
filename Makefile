# Every build is of the whole workspace, so that there is one set of features and nothing compiles twice.
CARGO := cargo
BUILT := $(or $(CARGO_TARGET_DIR),target)/debug
SAM := PATH="$$PATH:$(CURDIR)/.tools/sam/bin" SAM_CLI_TELEMETRY=0 .tools/sam/bin/sam
# For the tools that should need no account, and so get none.
OFFLINE := AWS_EC2_METADATA_DISABLED=true AWS_ACCESS_KEY_ID=test AWS_SECRET_ACCESS_KEY=test \
	AWS_DEFAULT_REGION=eu-west-1 AWS_ENDPOINT_URL=http://127.0.0.1:9 __SAM_CLI_APP_DIR="$(CURDIR)/.tools/sam/state"

STACK ?= gridpost
ARCHITECTURE ?= x86_64
PARAMETERS ?=

.PHONY: demo demo-console up down test lint chaos fuzz build tools sam-build deploy dist

demo: build
	@$(BUILT)/demo

demo-console: build
	@$(BUILT)/demo --stay

up: build
	@scripts/local_stack.py up $(addprefix --parameter ,$(PARAMETERS))
	@echo "The local stack is ready. Use it with:  . .local/env"

down:
	@for folder in .local .local/*/; do \
		if [ -f "$$folder/emulator.json" ]; then scripts/local_stack.py down --folder "$$folder"; fi; \
	done

test: build
	@scripts/install-tools checks
	@scripts/install-peers
	$(OFFLINE) $(CARGO) test --workspace --locked --no-fail-fast -- $(ONLY)

lint: tools
	@scripts/install-tools checks
	$(CARGO) fmt --all --check
	rustfmt --check --edition 2024 fuzz/fuzz_targets/*.rs
	$(CARGO) clippy --workspace --all-targets --locked -- -D warnings
	$(OFFLINE) $(SAM) validate --lint
	.tools/checks/bin/ruff check .
	.tools/checks/bin/ruff format --check .
	.tools/checks/bin/mypy --strict scripts

chaos: build
	@$(BUILT)/chaos $(ARGUMENTS)

fuzz:
	@scripts/fuzz $(ARGUMENTS)

# The tools download while the compiler works.
build:
	@scripts/install-tools sam emulator & installer=$$!; \
		$(CARGO) build --workspace --locked; built=$$?; wait $$installer && exit $$built

tools:
	@scripts/install-tools sam

sam-build: tools
	$(OFFLINE) $(SAM) build --parameter-overrides Architecture=$(ARCHITECTURE)

deploy: sam-build
	$(SAM) deploy --stack-name $(STACK) --resolve-s3 --capabilities CAPABILITY_IAM --no-fail-on-empty-changeset \
		--parameter-overrides Architecture=$(ARCHITECTURE) $(PARAMETERS)

dist: tools
	@scripts/make-dist
