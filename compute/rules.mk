# The device's kernels are compiled in as source.
$(BUILD)/objects/compute/device/programs.o: $(wildcard compute/device/*.cl)
