# SPDX-License-Identifier: MIT
#
# Include this after ../suite.mk. It links the suite's programs with the rig and the library.

include ../standin/standin.mk
include $(TOP)/userlib/nvcc.mk

LIBRARY := $(O)/lib/libgpumap.a
RIG := $(OUTPUT)/rig.o $(OUTPUT)/uring.o

$(RIG): $(OUTPUT)/%.o: ../userlib/%.c $(LOCAL_HDRS)
	$(Q)$(CC) $(CFLAGS) -c $< -o $@

$(TEST_GEN_PROGS): $(RIG) $(LIBRARY)
$(TEST_GEN_PROGS): private LDFLAGS += -Wl,--wrap=gpumap_buf_alloc
$(TEST_GEN_PROGS): private LDLIBS += $(LIBRARY) -ldl
