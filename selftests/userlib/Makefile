# SPDX-License-Identifier: MIT

TEST_GEN_PROGS := buffer register map arena model context share teardown faults programs pin
TEST_GEN_FILES := pinned $(if $(NVCC),runtime)
# Whichever of these the build has made: a sanitizer's or a cross build makes only the archive.
TEST_FILES := loader.py $(wildcard $(O)/examples/library/* $(O)/lib/libgpumap.so.1)

include ../suite.mk
include rig.mk

$(OUTPUT)/runtime: runtime.cu $(LIBRARY) $(LOCAL_HDRS)
	$(Q)$(NVCC) $(NVCC_FLAGS) $(filter -I%,$(CFLAGS)) $< $(LIBRARY) -o $@

$(OUTPUT)/pinned: pinned.c $(RIG) $(LIBRARY) $(LOCAL_HDRS)
	$(Q)$(CC) $(CFLAGS) $< $(RIG) $(LIBRARY) -Wl,--wrap=gpumap_buf_alloc -ldl -o $@

.PHONY: install_runner
install: $(if $(wildcard $(O)/bin/gpumap),install_runner)
install_runner:
	@mkdir -p $(INSTALL_PATH)
	@cd $(O) && rsync -aR bin/gpumap lib/gpumap $(INSTALL_PATH)/
