# No 64-byte vector there crosses a call, so the warning about how one would does not apply.
$(BUILD)/objects/tests/unit/compute/lanes_wide.o $(BUILD)/tidy/tests/unit/compute/lanes_wide.ok: \
	EXTRA += -Wno-psabi
$(BUILD)/tools/prepare_dataset: $(call objects,tests/tools/prepare_dataset.c) $(call archives,reader)
	$(LINK)
