# Without errno to set, the compiler can turn AdamW's square roots into vector instructions.
$(BUILD)/objects/optim/train/adamw.o: EXTRA := -fno-math-errno -ftree-vectorize
$(BUILD)/objects/optim/export/merge.o: EXTRA := -ftree-vectorize
