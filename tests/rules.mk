# No 64-byte vector there crosses a call, so the warning about how one would does not apply.
$(BUILD)/objects/tests/unit/compute/lanes_wide.o $(BUILD)/tidy/tests/unit/compute/lanes_wide.ok: \
	EXTRA += -Wno-psabi
