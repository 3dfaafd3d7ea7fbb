# SPDX-License-Identifier: MIT
#
# The library's benchmarks. They need nvcc and a GPU, and otherwise say so and exit with 4.

LIBRARY_BENCHES := $(O)/bench/mailbox $(O)/bench/alloc
BENCHES += $(LIBRARY_BENCHES)

$(LIBRARY_BENCHES): $(O)/bench/%: tools/bench/%.cu tools/bench/library.cuh $(LIB) $(LIB_HEADERS)
ifeq ($(NVCC),)
	$(call step,GEN) printf '#!/bin/sh\necho "$*: skipped: built without nvcc" >&2\nexit 4\n' >$@
	@chmod +x $@
else
	$(call step,NVCC) $(NVCC) $(NVCC_FLAGS) -I$(O)/include $< $(LIB) -o $@
endif
