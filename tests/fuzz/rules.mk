# tests/fuzz/NAME.c, with any sources in tests/fuzz/NAME/, becomes $(BUILD)/fuzzers/NAME under
# libFuzzer, and $(BUILD)/replayers/NAME without it.
FUZZERS := $(basename $(notdir $(wildcard tests/fuzz/*.c)))
FUZZ_HARNESS := $(call objects,tests/fuzz/harness/harness.c)
FUZZ_MUTATORS := $(call objects,$(wildcard tests/fuzz/harness/mutate*.c))

.PHONY: fuzzers replayers
fuzzers: $(FUZZERS:%=$(BUILD)/fuzzers/%)
replayers: $(FUZZERS:%=$(BUILD)/replayers/%)

# Its name, the parts that it links, and any single sources.
define fuzzer_rules
$1_INPUTS := $(call objects,tests/fuzz/$1.c $(call sources,tests/fuzz/$1) $3) $(FUZZ_HARNESS) \
	$(foreach part,$2 proto,$(BUILD)/lib/$(part).a)
$(BUILD)/fuzzers/$1: $(FUZZ_MUTATORS) $$($1_INPUTS)
	$$(LINK) -fsanitize=fuzzer
$(BUILD)/replayers/$1: $(call objects,tests/fuzz/harness/replay.c) $$($1_INPUTS)
	$$(LINK)
endef
$(foreach name,safetensors config tokenizer templates datasets, \
	$(eval $(call fuzzer_rules,$(name),reader)))
$(foreach name,traces runs,$(eval $(call fuzzer_rules,$(name),tracer)))
$(eval $(call fuzzer_rules,flags,pipelines))
$(eval $(call fuzzer_rules,checkpoints,optim))
# Not all of compute, whose kernels take minutes to compile for libFuzzer.
$(eval $(call fuzzer_rules,messages,prefetch optim tracer renamed-reader, \
	compute/peers/supply.c compute/peers/placement.c compute/peers/intake.c \
	compute/model/batch.c compute/profile.c))

# Only the parsers' own branches should steer the search.
$(FUZZ_HARNESS) $(FUZZ_MUTATORS): EXTRA += $(if $(SANITIZE),-fno-sanitize=fuzzer-no-link)

$(BUILD)/fuzzers/datasets $(BUILD)/replayers/datasets: \
	LDLIBS += -Wl,--wrap=tokenizer_open,--wrap=tokenizer_close

$(BUILD)/fuzzers/flags $(BUILD)/replayers/flags: LDLIBS += -Wl,--wrap=digest_file

# Stages never share a program otherwise, and two of them have functions of these names.
CLASHING := checkpoint_open checkpoint_close
$(BUILD)/objects/tests/fuzz/messages/reader.o: EXTRA += $(foreach f,$(CLASHING),-D$f=reader_$f)
$(BUILD)/lib/renamed-reader.a: $(BUILD)/lib/reader.a
	@objcopy $(foreach f,$(CLASHING),--redefine-sym $f=reader_$f) $< $@
