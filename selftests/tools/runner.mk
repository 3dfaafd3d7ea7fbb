# SPDX-License-Identifier: MIT
#
# For a suite that tests the gpumap command; include it after ../suite.mk. It installs the command
# in the suite's folder as bin/gpumap, links command.c into each test, and builds NAME.bpf.o from
# probes/NAME.bpf.c and a program from NAME.cu, as their users would.

LDLIBS += -Wl,-Bstatic -ljson-c -Wl,-Bdynamic -ldl
PROBE_HDRS := $(wildcard probes/*.h $(TOP)/trampoline/include/gpumap/probe*.h)

$(OUTPUT)/command.o: $(TOP)/selftests/tools/command.c $(LOCAL_HDRS)
	$(Q)$(CC) $(CFLAGS) -c $< -o $@

$(TEST_GEN_PROGS): $(OUTPUT)/command.o

$(OUTPUT)/%.bpf.o: probes/%.bpf.c $(PROBE_HDRS)
	$(Q)$(CLANG) $(BPF_CFLAGS) -c $< -o $@

$(OUTPUT)/%: %.cu
	$(Q)$(NVCC) $(NVCC_TEST_FLAGS) $< -o $@

.PHONY: install_runner
install: install_runner
install_runner:
	@mkdir -p $(INSTALL_PATH)
	@cd $(O) && rsync -aR bin/gpumap lib/gpumap $(INSTALL_PATH)/
