# The Makefile of the archive, in which everything is built already.
BUILT := bin
ARCHITECTURE := x86_64

include scripts/stack.mk

build:
	@scripts/install-tools sam emulator

sam-build: tools
