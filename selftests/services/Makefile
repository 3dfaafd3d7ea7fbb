# SPDX-License-Identifier: MIT
#
# Programs for `extra` to visit.

TEST_GEN_FILES := $(if $(and $(NVCC),$(filter compute_90,$(shell $(NVCC) --list-gpu-arch))),service)
TEST_FILES := decoding.py ../../tools/bench/probes/models.py

include ../suite.mk

# With machine code for some GPUs, and PTX for the rest.
SERVICE_FLAGS := -gencode arch=compute_75,code=compute_75 \
	$(foreach sm,75 80 90,-gencode arch=compute_$(sm),code=sm_$(sm))

$(OUTPUT)/service: service.cu tally.cu ../attach/runtime.cuh
	$(Q)$(NVCC) $(SERVICE_FLAGS) $(filter %.cu,$^) -o $@
