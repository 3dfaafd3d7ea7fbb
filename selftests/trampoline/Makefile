# SPDX-License-Identifier: MIT

TEST_GEN_PROGS := array mailbox protocol
TEST_GEN_FILES := $(if $(NVCC),kernels.ptx)

include ../suite.mk
include ../userlib/rig.mk

$(OUTPUT)/launch.o: launch.c $(LOCAL_HDRS)
	$(Q)$(CC) $(CFLAGS) -c $< -o $@

$(TEST_GEN_PROGS): $(OUTPUT)/launch.o

$(OUTPUT)/kernels.ptx: $(LOCAL_HDRS)
	$(Q)$(NVCC) $(NVCC_FLAGS) $(filter -I%,$(CFLAGS)) -x cu -ptx kernels.h -o $@
