# MPI is optional: without Open MPI, its one program is left out (see COMMANDS in build.mk).
$(BUILD)/objects/pipelines/cmd/mpi.o $(BUILD)/tidy/pipelines/cmd/mpi.ok: \
	EXTRA += $(patsubst -I%,-isystem %,$(shell pkg-config --silence-errors --cflags ompi-c))
$(BUILD)/bin/lazylora-mpi: LDLIBS += $(shell pkg-config --silence-errors --libs ompi-c)
