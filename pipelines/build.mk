# Rules by convention:
#   PART/cmd/NAME.c     becomes $(BUILD)/bin/lazylora-NAME, linked with PART and proto
#   pipelines/jobs/*.sh become the commands that start the five stages
#   tests/unit/PART/    becomes one Criterion program
#   tests/tools/NAME.c  becomes $(BUILD)/tools/NAME, for the pipeline tests
#   NAME_avx2.c alone is compiled for those instructions, and so for each ISA_* below
VERSION := 0.1.0
PARTS := proto reader prefetch compute optim tracer pipelines
LIBRARIES := libzmq libprotobuf-c liburing jansson libpcre2-8 libutf8proc glib-2.0 libxxhash libcrypto zlib libarchive yaml-0.1
OLDEST_LIBRARIES := libpcre2-8 >= 10.39 jansson >= 2.13 libxxhash >= 0.8 libcrypto >= 3

ifeq ($(origin CC),default)
CC := gcc
endif
CFLAGS ?= $(if $(SANITIZE),-O1 -g1,-O2 -g)
WARNINGS := -Wall -Wextra -Wpedantic -Werror -Wshadow -Wstrict-prototypes -Wmissing-prototypes \
	-Wold-style-definition -Wvla -Wformat=2 -Wundef -Wpointer-arith -Wwrite-strings -Wconversion
SANITIZER := $(if $(SANITIZE),-fsanitize=$(SANITIZE) -fno-sanitize-recover=all)
LANGUAGE := -std=c17 -D_GNU_SOURCE -DLAZYLORA_VERSION='"$(VERSION)"' -I. -isystem $(BUILD)/generated \
	$(patsubst -I%,-isystem %,$(shell pkg-config --cflags-only-I glib-2.0))
LDLIBS := -Wl,--as-needed $(shell pkg-config --libs $(LIBRARIES)) -lcsv -lm -ldl -pthread

ifneq ($(filter x86_64%,$(shell $(CC) -dumpmachine)),)
ISA_avx2 := -mavx2 -mfma -mf16c
ISA_avx512 := $(ISA_avx2) -mavx512f -mavx512bw -mavx512vl -mavx512dq
ISA_avx512bf16 := $(ISA_avx512) -mavx512bf16
ISA_avxvnni := $(ISA_avx2) -mavxvnni
ISA_avx512vnni := $(ISA_avx512) -mavx512vnni
else ifneq ($(filter aarch64%,$(shell $(CC) -dumpmachine)),)
ISA_dotprod := -march=armv8.2-a+dotprod
endif
isa_flags = $(ISA_$(lastword $(subst _, ,$(basename $(notdir $1)))))

sources = $(sort $(shell find $1 -name '*.c' -not -path '*/cmd/*' 2>/dev/null))
objects = $(patsubst %.c,$(BUILD)/objects/%.o,$1)
archives = $(BUILD)/lib/$1.a $(BUILD)/lib/proto.a
program = $(BUILD)/bin/lazylora-$(basename $(notdir $1))

COMMANDS := $(wildcard $(PARTS:%=%/cmd/*.c))
ifneq ($(shell pkg-config --exists ompi-c && echo found),found)
COMMANDS := $(filter-out pipelines/cmd/mpi.c,$(COMMANDS))
endif
UNITS := $(notdir $(wildcard tests/unit/*))
SCHEMAS := $(wildcard proto/*.proto)
GENERATED := $(SCHEMAS:proto/%.proto=$(BUILD)/generated/%.pb-c.c)
SCRIPTS := $(wildcard pipelines/jobs/* pipelines/lib/*)
DEMO_FILES := $(shell find pipelines/demo -type f 2>/dev/null)
EXECUTABLES := $(foreach c,$(COMMANDS),$(call program,$c)) $(BUILD)/bin/lazylora
BUILT := $(EXECUTABLES) $(SCRIPTS:pipelines/%=$(BUILD)/share/lazylora/%) \
	$(BUILD)/share/lazylora/demo

.PHONY: programs units tools structure lint format
.SECONDARY:
.DELETE_ON_ERROR:

programs: $(BUILT)
units: $(UNITS:%=$(BUILD)/units/%)
tools: $(patsubst tests/tools/%.c,$(BUILD)/tools/%,$(wildcard tests/tools/*.c))

$(BUILD)/generated/%.pb-c.c: proto/%.proto $(SCHEMAS)
	@pkg-config --print-errors --exists '$(LIBRARIES) $(OLDEST_LIBRARIES)'
	@mkdir -p $(@D)
	@protoc -Iproto --c_out=$(@D) $<

$(BUILD)/generated/%.o: $(BUILD)/generated/%.c | $(GENERATED)
	@$(CC) $(LANGUAGE) $(CPPFLAGS) $(CFLAGS) $(SANITIZER) -c $< -o $@

$(BUILD)/objects/%.o: %.c $(GENERATED)
	@mkdir -p $(@D)
	@echo "  CC  $<"
	@$(CC) $(LANGUAGE) $(CPPFLAGS) $(CFLAGS) $(WARNINGS) $(SANITIZER) $(call isa_flags,$<) \
		$(EXTRA) -pthread -MMD -MP -MT '$$(BUILD)/objects/$*.o' -c $< -o $@

# Criterion's macros convert and cast freely.
$(BUILD)/objects/tests/unit/%.o: WARNINGS += -Wno-conversion -Wno-write-strings -Wno-pedantic

LINK = @mkdir -p $(@D) && $(CC) $(LDFLAGS) $(SANITIZER) $^ $(LDLIBS) -o $@

define part_rules
$(BUILD)/lib/$1.a: $(call objects,$(call sources,$1)) $(if $(filter proto,$1),$(GENERATED:.c=.o))
	@mkdir -p $$(@D) && rm -f $$@ && $(AR) rcs $$@ $$^
$(BUILD)/units/$1: LDLIBS += -lcriterion
$(BUILD)/units/$1: $(call objects,$(call sources,tests/unit/$1)) $(call archives,$1)
	$$(LINK)
endef
$(foreach part,$(PARTS),$(eval $(call part_rules,$(part))))

define command_rule
$(call program,$1): $(call objects,$1) $(call archives,$(firstword $(subst /, ,$1)))
	$$(LINK)
endef
$(foreach command,$(COMMANDS),$(eval $(call command_rule,$(command))))

$(BUILD)/tools/%: $(BUILD)/objects/tests/tools/%.o $(BUILD)/lib/proto.a
	$(LINK)

$(BUILD)/bin/lazylora: pipelines/lazylora.sh
	@install -D $< $@

$(SCRIPTS:pipelines/%=$(BUILD)/share/lazylora/%): $(BUILD)/share/lazylora/%: pipelines/%
	@install -D $< $@

$(BUILD)/share/lazylora/demo: $(DEMO_FILES)
	@rm -rf $@ && mkdir -p $(@D) && cp -r pipelines/demo $@

# A part's own rules, such as embedded files or extra libraries.
-include $(wildcard $(PARTS:%=%/rules.mk) tests/rules.mk)
include pipelines/package/package.mk

C_FILES = $(shell find $(wildcard $(PARTS) tests) -name '*.[ch]')
SHELL_FILES = .ci/run $(shell find $(wildcard pipelines tests docs evidence) -name '*.sh')
PYTHON_FILES = $(shell find $(wildcard $(PARTS) tests docs evidence) -name '*.py')
PYTHON_SOURCE = $(filter-out tests/%,$(PYTHON_FILES))
PYTHON_TOOLS := $(BUILD)/python-tools

# The analyser's default depth takes eight times as long.
ANALYSIS := -Xclang -analyzer-config -Xclang max-nodes=20000

$(BUILD)/tidy/%.ok: %.c .clang-tidy $(GENERATED) $(filter %.h,$(C_FILES))
	@mkdir -p $(@D)
	@clang-tidy --quiet $< -- $(LANGUAGE) $(ANALYSIS) $(call isa_flags,$<) $(EXTRA) \
		>$@.log 2>&1 || { cat $@.log; exit 1; }
	@touch $@

$(PYTHON_TOOLS)/bin/ruff:
	@python3 -m venv $(PYTHON_TOOLS) && $(PYTHON_TOOLS)/bin/pip install -q ruff mypy

structure:
	@tests/structure.sh $(PARTS)

lint: structure programs $(patsubst %.c,$(BUILD)/tidy/%.ok,$(filter %.c,$(C_FILES))) \
		$(if $(PYTHON_FILES),$(PYTHON_TOOLS)/bin/ruff)
	@clang-format --dry-run --Werror $(C_FILES)
	@shellcheck -x -P SCRIPTDIR $(SHELL_FILES)
	@$(if $(PYTHON_FILES),$(PYTHON_TOOLS)/bin/ruff check -q --line-length 100 $(PYTHON_FILES))
	@$(if $(PYTHON_SOURCE),$(PYTHON_TOOLS)/bin/mypy --strict --ignore-missing-imports $(PYTHON_SOURCE))
	@echo "lint: clean"

format:
	@clang-format -i $(C_FILES)

-include $(shell find $(BUILD)/objects -name '*.d' 2>/dev/null)
