# SPDX-License-Identifier: MIT
#
# The ready-made probes with their sources, and the headers that the command compiles probes with.

PROBE_HEADERS := $(wildcard trampoline/include/gpumap/probe*.h)
PROBE_SOURCES := $(wildcard tools/probes/*.bpf.c)
PROBE_OBJS := $(PROBE_SOURCES:tools/%.c=$(O)/lib/gpumap/%.o)
BUILD_PROBE = $(call step,BPF) $(CLANG) $(BPF_CFLAGS) -fdebug-prefix-map=$(CURDIR)=. -c $< -o $@

all: $(PROBE_OBJS) $(PROBE_OBJS:.o=.c) $(PROBE_HEADERS:trampoline/%=$(O)/lib/gpumap/%)

# What `gpumap doctor` runs.
DOCTOR := $(O)/lib/gpumap/doctor
all: $(DOCTOR)/workload $(DOCTOR)/mailbox.bpf.o

$(DOCTOR)/workload: $(O)/obj/tools/probes/doctor/workload.o $(LIB)
	$(call step,LD) $(CC) $(ALL_CFLAGS) $(LDFLAGS) $^ -ldl -o $@

$(DOCTOR)/%.bpf.o: tools/probes/doctor/%.bpf.c $(PROBE_HEADERS)
	$(BUILD_PROBE)

$(O)/lib/gpumap/%.bpf.o: tools/%.bpf.c $(PROBE_HEADERS)
	$(BUILD_PROBE)

$(O)/lib/gpumap/%.bpf.c: tools/%.bpf.c
	@install -D -m 644 $< $@

$(O)/lib/gpumap/include/%.h: trampoline/include/%.h
	@install -D -m 644 $< $@

# Programs with something for them to find.
FAULTY := $(O)/examples/mandelbrot $(O)/examples/softmax
all: $(if $(NVCC),$(FAULTY))

$(FAULTY): $(O)/examples/%: tools/examples/%.cu
	$(call step,NVCC) $(NVCC) -lineinfo $< -o $@
