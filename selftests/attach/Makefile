# SPDX-License-Identifier: MIT

TEST_GEN_PROGS := programs frameworks

# The runtime program, built in each way. Machine code for a GPU that nvcc does not know is left out.
FLAGS_stripped := -Xlinker -s
FLAGS_shared := -cudart shared -Xlinker -rpath,$(dir $(NVCC))../lib64 --default-stream per-thread
FLAGS_debug := -G
FLAGS_unfused := -lineinfo -fmad=false -Xfatbin -compress=false
FLAGS_relocatable := -rdc=true
FLAGS_hopper := -gencode arch=compute_75,code=[sm_75,compute_75] -gencode arch=compute_90,code=[sm_90,compute_90]
FLAGS_machine := $(foreach sm,75 80 90,-gencode arch=compute_$(sm),code=sm_$(sm))
BUILDS := $(if $(NVCC),stripped shared debug unfused relocatable \
	$(if $(filter compute_90,$(shell $(NVCC) --list-gpu-arch)),hopper machine))

TEST_GEN_FILES := $(patsubst probes/%.c,%.o,$(wildcard probes/*.bpf.c)) driver $(BUILDS:%=runtime-%)
TEST_FILES := add.ptx workloads.py triton_matmul.py

include ../suite.mk
include ../tools/runner.mk
include ../standin/standin.mk

$(OUTPUT)/runtime-%: runtime.cu graphs.cu runtime.cuh
	$(Q)$(NVCC) $(FLAGS_$*) $(filter %.cu,$^) -o $@

# Linked with the stand-in only for its name: it runs on whichever driver is found.
$(OUTPUT)/driver: driver.c $(STANDIN)
	$(Q)$(CC) $(CFLAGS) $^ -ldl -o $@
