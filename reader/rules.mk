# The program that renders chat templates.
RENDERER := $(wildcard reader/chat/renderer/*.py)
programs: $(RENDERER:reader/chat/%=$(BUILD)/share/lazylora/%)
$(BUILD)/share/lazylora/renderer/%: reader/chat/renderer/%
	@install -D -m 644 $< $@

# The program that reads Parquet and Arrow.
ARROW_READER := reader/dataset/files/arrow_rows.py
programs: $(BUILD)/share/lazylora/arrow_rows.py
$(BUILD)/share/lazylora/arrow_rows.py: $(ARROW_READER)
	@install -D -m 644 $< $@

# Debian has no pyarrow, so the tests get their own.
tools: $(BUILD)/pyarrow/installed
$(BUILD)/pyarrow/installed:
	@python3 -m venv $(@D) && $(@D)/bin/pip install -q --no-compile pyarrow && touch $@

# synth's presets and a chat template are compiled in.
$(BUILD)/objects/reader/chat/template.o: reader/chat/deepseek_v32.jinja
$(BUILD)/objects/reader/synth/described.o: $(wildcard reader/synth/presets/*.json)
