# SPDX-License-Identifier: MIT

TEST_GEN_PROGS := pairing host gpu
TEST_GEN_FILES := $(patsubst probes/%.c,%.o,$(wildcard probes/*.bpf.c)) caller driver libtool.so \
	$(if $(NVCC),lines lines-ptx)
TEST_FILES := frames.py layers.py loader.py caller.c ../attach/add.ptx

include ../suite.mk
include ../tools/runner.mk
include ../standin/standin.mk

$(OUTPUT)/pairing: $(O)/obj/runner.a $(O)/lib/libgpumap.a
$(OUTPUT)/pairing: private LDLIBS += $(RUNNER_LIBS)

# Linked with the stand-in only for its name: it runs on whichever driver is found.
$(OUTPUT)/caller: caller.c nvtx.h $(STANDIN)
$(OUTPUT)/driver: ../attach/driver.c $(STANDIN)
$(OUTPUT)/caller $(OUTPUT)/driver:
	$(Q)$(CC) $(CFLAGS) -fomit-frame-pointer -fdebug-prefix-map=$(CURDIR)=/source $(filter-out %.h,$^) -ldl -o $@

$(OUTPUT)/libtool.so: tool.c nvtx.h
	$(Q)$(CC) $(CFLAGS) -fPIC -shared $< -o $@

LINES_FLAGS := -O2 -g -std=c++17 -Xcompiler -fomit-frame-pointer
$(OUTPUT)/lines: NVCC_TEST_FLAGS += $(LINES_FLAGS)
$(OUTPUT)/lines-ptx: lines.cu
	$(Q)$(NVCC) $(LINES_FLAGS) -gencode arch=compute_75,code=compute_75 $< -o $@
