# SPDX-License-Identifier: MIT
#
# Include this after ../suite.mk. It installs the stand-in for the CUDA driver as
# standin/libcuda.so.1 in the suite's folder. A test selects it through LD_LIBRARY_PATH.

STANDIN := $(OUTPUT)/standin/libcuda.so.1
STANDIN_SOURCES := $(wildcard $(TOP)/selftests/standin/*.c)

# With -Bsymbolic its calls to itself do not go to a preloaded library's hooks.
$(STANDIN): $(STANDIN_SOURCES) $(LOCAL_HDRS)
	@mkdir -p $(@D)
	$(Q)$(CC) $(CFLAGS) -D_GNU_SOURCE= -fPIC -fvisibility=hidden -shared \
		-Wl,-Bsymbolic,-z,defs,-soname,$(@F) $(STANDIN_SOURCES) -o $@

all: $(STANDIN)
install: install_standin

.PHONY: install_standin
install_standin: $(STANDIN)
	@mkdir -p $(INSTALL_PATH)
	@rsync -a $(<D) $(INSTALL_PATH)/
