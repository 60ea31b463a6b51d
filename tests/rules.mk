# No 64-byte vector there crosses a call, so the warning about how one would does not apply.
$(BUILD)/objects/tests/unit/compute/lanes_wide.o $(BUILD)/tidy/tests/unit/compute/lanes_wide.ok: \
	EXTRA += -Wno-psabi
$(BUILD)/tools/prepare_dataset: $(call objects,tests/tools/prepare_dataset.c) $(call archives,reader)
	$(LINK)
$(BUILD)/tools/attention_speed: $(call objects,tests/tools/attention_speed.c) $(call archives,compute)
	$(LINK)

# The AVX-512 and VNNI products once more, through SIMDe.
EMULATED := $(patsubst compute/kernels/%.c,$(BUILD)/objects/emulated/%.o, \
	$(wildcard $(addprefix compute/kernels/,avx512/product_*.c avx512/decode_*.c */*vnni.c)))
$(BUILD)/objects/emulated/%.o: compute/kernels/%.c
	@mkdir -p $(@D)
	@echo "  CC  $< (emulated)"
	@$(CC) $(LANGUAGE) -O1 $(SANITIZER) $(ISA_avx2) -Wno-psabi -Werror \
		-include tests/unit/compute/product_simde.h -MMD -MP -c $< -o $@
$(BUILD)/units/compute: $(EMULATED)

$(BUILD)/tools/faulty_disk: LDLIBS += -lfuse3

# Libraries to preload, so they are never sanitized.
$(addprefix $(BUILD)/tools/,faulty_writes faulty_read faulty_device late_stage sync_stacks): \
	$(BUILD)/tools/%: tests/tools/%.c
	@mkdir -p $(@D) && $(CC) $(LANGUAGE) -O2 $(WARNINGS) -shared -fPIC $< -o $@

# gcov counts atomically by default, which would make the kernels too slow for the tests.
ifeq ($(SANITIZER),--coverage)
$(BUILD)/objects/compute/kernels/%.o: EXTRA += -fprofile-update=single
endif

include tests/fuzz/rules.mk
