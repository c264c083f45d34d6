# The targets that a checkout and the archive share. Each sets BUILT, and says what `build` and `sam-build` do.
SAM := PATH="$$PATH:$(CURDIR)/.tools/sam/bin" SAM_CLI_TELEMETRY=0 .tools/sam/bin/sam
CHECK_DEPLOYMENT := .tools/sam/bin/python scripts/check_deployment.py
RESTORE = .tools/sam/bin/python scripts/restore.py --stack $(STACK)
STACK ?= gridpost
PARAMETERS ?=
# SAM takes an empty value only in quotes.
SAM_PARAMETERS = $(patsubst %=,'%=""',$(PARAMETERS))
# The tools are installed uncompiled. With this set, SAM and the emulator would compile themselves at every start.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo demo-console up down deploy restore-table check-deployment tools build sam-build

demo: build
	@$(BUILT)/demo

demo-console: build
	@$(BUILT)/demo --stay

up: build
	@$(CHECK_DEPLOYMENT) $(PARAMETERS)
	@if [ -f .local/network ]; then scripts/containers.py down; fi
	@scripts/local_stack.py up $(addprefix --parameter ,$(PARAMETERS))
	@echo "The local stack is ready. Use it with:  . .local/env"

down:
	@for folder in .local .local/*/; do \
		if [ -f "$$folder/network" ]; then scripts/containers.py down --folder "$$folder"; fi; \
		if [ -f "$$folder/emulator.json" ]; then scripts/local_stack.py down --folder "$$folder"; fi; \
	done

check-deployment: tools
	@$(CHECK_DEPLOYMENT) --stack $(STACK) $(PARAMETERS)

# `.local/env` sets GRIDPOST_TEMPLATE, to one whose functions are built already.
deploy: check-deployment $(if $(GRIDPOST_TEMPLATE),,sam-build)
	$(if $(TAKE_OVER),$(RESTORE) take-over $(TAKE_OVER))
	$(if $(RESTORED_TABLE),table=$$($(RESTORE) prepare-table $(RESTORED_TABLE)) &&) \
	$(SAM) deploy --stack-name $(STACK) $(addprefix --template-file ,$(GRIDPOST_TEMPLATE)) --resolve-s3 \
		--capabilities CAPABILITY_IAM --no-fail-on-empty-changeset \
		--parameter-overrides Architecture=$(ARCHITECTURE) $(if $(RESTORED_TABLE),$$table) $(SAM_PARAMETERS)

restore-table: tools
	@$(RESTORE) restore-table "$(AT)"

tools:
	@scripts/install-tools sam
