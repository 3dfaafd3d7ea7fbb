# SPDX-License-Identifier: MIT
#
# What `gpumap bench` runs. It looks for them beside its agent.

BENCH_FROM := tools/bench/probes
BENCH_TO := $(O)/lib/gpumap/bench
BENCH_HEADERS := $(wildcard $(BENCH_FROM)/*.h $(BENCH_FROM)/*.cuh) tools/bench/library.cuh

all: $(patsubst $(BENCH_FROM)/%.c,$(BENCH_TO)/%.o,$(wildcard $(BENCH_FROM)/*.bpf.c))
all: $(BENCH_TO)/consumer.so $(BENCH_TO)/matmul.py $(BENCH_TO)/gpt2.py $(BENCH_TO)/accesses.py
all: $(BENCH_TO)/steps.py $(BENCH_TO)/visits.py $(BENCH_TO)/models.py
all: $(if $(NVCC),$(BENCH_TO)/accesses)
all: $(if $(NVCC),$(BENCH_TO)/kernels $(BENCH_TO)/launches $(BENCH_TO)/mailbox $(BENCH_TO)/spill)

$(BENCH_TO)/%.bpf.o: $(BENCH_FROM)/%.bpf.c $(BENCH_FROM)/rows.h $(PROBE_HEADERS)
	$(call step,BPF) $(CLANG) $(BPF_CFLAGS) -fdebug-prefix-map=$(CURDIR)=. -c $< -o $@

$(BENCH_TO)/consumer.so: $(O)/obj/$(BENCH_FROM)/consumer.o
	$(call step,LD) $(CC) $(LDFLAGS) -shared $^ -o $@

$(BENCH_TO)/mailbox: $(O)/bench/mailbox
	@install -D $< $@

$(BENCH_TO)/%.py: $(BENCH_FROM)/%.py
	@install -D -m 644 $< $@

$(BENCH_TO)/%: $(BENCH_FROM)/%.cu $(BENCH_HEADERS)
	$(call step,NVCC) $(NVCC) $(NVCC_FLAGS) $(INCLUDES) $< -ldl -o $@
