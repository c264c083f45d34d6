# The targets that a checkout and the archive share. Each sets BUILT, and says what `build` and `sam-build` do.
SAM := PATH="$$PATH:$(CURDIR)/.tools/sam/bin" SAM_CLI_TELEMETRY=0 .tools/sam/bin/sam
STACK ?= gridpost
PARAMETERS ?=

.PHONY: demo demo-console up down deploy tools build sam-build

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

deploy: sam-build
	$(SAM) deploy --stack-name $(STACK) --resolve-s3 --capabilities CAPABILITY_IAM --no-fail-on-empty-changeset \
		--parameter-overrides Architecture=$(ARCHITECTURE) $(PARAMETERS)

tools:
	@scripts/install-tools sam
