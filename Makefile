BUILT := $(or $(CARGO_TARGET_DIR),target)/debug
ARCHITECTURE ?= x86_64
# For the tools that should need no account, and so get none.
OFFLINE := AWS_EC2_METADATA_DISABLED=true AWS_ACCESS_KEY_ID=test AWS_SECRET_ACCESS_KEY=test \
	AWS_DEFAULT_REGION=eu-west-1 AWS_ENDPOINT_URL=http://127.0.0.1:9 __SAM_CLI_APP_DIR="$(CURDIR)/.tools/sam/state"
TEST := $(OFFLINE) cargo test --workspace --locked --no-fail-fast
# Many tests wait for a time-out or a schedule, so it takes more threads than cores to keep the cores busy.
export RUST_TEST_THREADS ?= $(shell echo $$(($$(nproc) + 2)))

include scripts/stack.mk

.PHONY: engine demo-invoke up-invoke test check test-offline test-deployed lint simulate mutants chaos fuzz bench dist

# Every build is of the whole workspace, so that there is one set of features and nothing compiles twice.
# The tools download while the compiler works.
build:
	@scripts/install-tools sam emulator & installer=$$!; \
		cargo build --workspace --locked; built=$$?; wait $$installer && exit $$built

sam-build: tools
	$(OFFLINE) $(SAM) build --parameter-overrides Architecture=$(ARCHITECTURE)

engine:
	@scripts/containers.py engine

demo-invoke: engine build
	@$(BUILT)/demo-invoke

up-invoke: engine build
	@$(BUILT)/demo-invoke --stay

test: build
	@scripts/install-tools checks
	@scripts/install-peers
	$(TEST) --no-run
	@$(MAKE) --no-print-directory test-offline; offline=$$?; $(MAKE) --no-print-directory test-deployed && exit $$offline

# For after each edit.
check: lint
	@scripts/install-peers
	@QUICK=1 $(MAKE) --no-print-directory test-offline

# The simulation keeps the cores busy while other tests wait for time-outs.
test-offline:
	nice env $(TEST) --test pipeline -- $(ONLY) & simulation=$$!; \
		$(TEST) --exclude gridpost-simulation --exclude gridpost-tests -- $(ONLY); crates=$$?; wait $$simulation && exit $$crates

test-deployed:
	$(TEST) --test deployed -- $(ONLY)

lint:
	cargo fmt --all --check
	rustfmt --check --edition 2024 fuzz/fuzz_targets/*.rs
	scripts/check_crates.py
	scripts/install-tools sam checks & installer=$$!; \
		cargo clippy --workspace --all-targets --locked -- -D warnings; linted=$$?; wait $$installer && exit $$linted
	scripts/mutants.py --check
	$(OFFLINE) $(SAM) validate --lint
	$(OFFLINE) $(SAM) validate --lint --template examples/xslt/template.yaml
	.tools/checks/bin/ruff check .
	.tools/checks/bin/ruff format --check .
	.tools/checks/bin/mypy --strict --ignore-missing-imports scripts examples/xslt/function

simulate:
	SEEDS=$(or $(SEEDS),0..100000) cargo test --locked --release -p gridpost-simulation --test pipeline every_promise_holds_for_every_seed -- --nocapture

mutants:
	@scripts/mutants.py $(ARGUMENTS)

chaos: build
	@$(BUILT)/chaos $(ARGUMENTS)

fuzz:
	@scripts/fuzz $(ARGUMENTS)

bench: build sam-build
	@scripts/install-tools baseline
	@.tools/baseline/bin/python -m compileall -qq .tools/baseline/lib tests/baseline
	@$(BUILT)/bench .aws-sam/build/ProcessFunction/bootstrap $(ARGUMENTS)

dist: tools
	@scripts/make-dist $(ARCHITECTURE)
