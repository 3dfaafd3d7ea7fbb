# SPDX-License-Identifier: MIT
#
# The pool benchmark links the module's own allocator, over stand-ins for two kernel headers.

POOL_OBJECTS := $(call objects,$(wildcard tools/bench/pool*.c) kmod/runs.c kmod/place.c)
BENCHES += $(O)/bench/pool

$(POOL_OBJECTS): ALL_CFLAGS += -Itools/bench/pool_shim

$(O)/bench/pool: $(POOL_OBJECTS)
	$(call step,LD) $(CC) $(LDFLAGS) $^ -lm -o $@
