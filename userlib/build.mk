# SPDX-License-Identifier: MIT

LIB_OBJS := $(call objects,$(wildcard userlib/*.c))
LIB := $(O)/lib/libgpumap.a

all: $(LIB) $(O)/lib/libgpumap.so

$(LIB): $(LIB_OBJS)
	$(call step,AR) rm -f $@ && $(AR) rcs $@ $^

$(O)/lib/libgpumap.so.1: $(LIB_OBJS) userlib/libgpumap.map
	$(call step,LD) $(CC) $(ALL_CFLAGS) $(LDFLAGS) -shared -Wl,-z,defs,-soname,$(@F) \
		-Wl,--version-script,userlib/libgpumap.map $(LIB_OBJS) -ldl -o $@

$(O)/lib/libgpumap.so: $(O)/lib/libgpumap.so.1
	@ln -sf $(<F) $@
