# The goals that people type. Each installs what it lacks, then hands over to pipelines/build.mk.
BUILD ?= build
JOBS ?= $(shell nproc)
COMPILE = $(MAKE) --no-print-directory -j$(JOBS) -f pipelines/build.mk

.PHONY: all demo demo-real install uninstall dist deb test test-peers test-programs lint format clean

all:
	@pipelines/setup.sh build
	@$(COMPILE) BUILD=$(BUILD) programs manual

demo: all
	@$(BUILD)/bin/lazylora demo --out $(BUILD)/demo

demo-real: all
	@pipelines/setup.sh hub
	@pipelines/demo-real.sh $(BUILD)

# Both take PREFIX (/usr/local) and DESTDIR.
install: all
	@$(COMPILE) BUILD=$(BUILD) install

uninstall dist:
	@$(COMPILE) BUILD=$(BUILD) $@

deb:
	@pipelines/setup.sh build deb
	@$(COMPILE) BUILD=$(BUILD) deb

test-programs:
	@pipelines/setup.sh build test
	@$(COMPILE) BUILD=$(BUILD) programs tools
	@$(COMPILE) BUILD=$(BUILD)/sanitized SANITIZE=address,undefined programs units

# ONLY=pattern runs the suites whose names match, such as ONLY=unit/proto or ONLY=pipeline/train.
test: test-programs
	@tests/run.sh $(BUILD) '$(ONLY)'

# Against transformers and PEFT on real weights. It installs them in PEERS, and downloads MODEL.
MODEL ?= HuggingFaceTB/SmolLM2-135M-Instruct
PEERS ?= $(BUILD)/peers
test-peers: all
	@pipelines/setup.sh hub
	@tests/peers/run.sh $(BUILD) $(PEERS) $(MODEL)

lint:
	@pipelines/setup.sh build test lint
	@$(COMPILE) BUILD=$(BUILD) lint

format:
	@$(COMPILE) BUILD=$(BUILD) format

clean:
	rm -rf $(BUILD)

include tests/goals.mk
