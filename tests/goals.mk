# Checks that take too long for every change. Each has a build of its own under $(BUILD).
.PHONY: fuzz coverage races

FUZZ_SECONDS ?= 600

# A process writes its counts as it exits, so here _exit() is exit().
COUNTING = BUILD=$(BUILD)/coverage CFLAGS='-O1 -D_exit=exit' SANITIZER=--coverage
FORGET_COUNTS = find $(BUILD)/coverage -name '*.gcda' -delete

# ONLY=pattern picks fuzzers. Their inputs then run once more, to show which lines they reach.
fuzz:
	@pipelines/setup.sh build test fuzz
	@$(COMPILE) $(COUNTING) programs replayers
	@$(COMPILE) BUILD=$(BUILD)/fuzz CC=clang SANITIZE=address,undefined,fuzzer-no-link fuzzers
	@tests/fuzz/seeds.sh $(BUILD)/coverage $(BUILD)/fuzz/seeds
	@tests/fuzz/run.sh $(BUILD) $(FUZZ_SECONDS) '$(ONLY)'

coverage:
	@pipelines/setup.sh build test
	@$(COMPILE) $(COUNTING) programs manual tools units
	@ln -sfn . $(BUILD)/coverage/sanitized && $(FORGET_COUNTS)
	@tests/run.sh $(BUILD)/coverage; status=$$?; tests/coverage.sh $(BUILD)/coverage && exit $$status

races:
	@pipelines/setup.sh build test
	@$(COMPILE) BUILD=$(BUILD)/races $(BUILD)/races/tools/match
	@$(COMPILE) BUILD=$(BUILD)/races/sanitized SANITIZE=thread programs
	@BUILD=$(abspath $(BUILD)/races) tests/races.sh
