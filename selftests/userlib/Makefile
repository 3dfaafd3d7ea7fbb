# SPDX-License-Identifier: MIT

TEST_GEN_PROGS := buffer register map arena model context share teardown faults programs
TEST_GEN_FILES := $(if $(NVCC),runtime)
# Whichever of these the build has made: a sanitizer's or a cross build makes only the archive.
TEST_FILES := $(wildcard $(O)/examples/library/* $(O)/lib/libgpumap.so.1)

include ../suite.mk
include rig.mk

$(OUTPUT)/runtime: runtime.cu $(LIBRARY) $(LOCAL_HDRS)
	$(Q)$(NVCC) $(NVCC_FLAGS) $(filter -I%,$(CFLAGS)) $< $(LIBRARY) -o $@
