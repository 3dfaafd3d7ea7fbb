# SPDX-License-Identifier: MIT

# The command carries its libraries with it, so that build/ runs wherever it is copied.
RUNNER_LINK ?= -Bstatic
RUNNER_LIBS := -Wl,$(RUNNER_LINK) -lbpf -lelf -lz -lzstd -llz4 -ljson-c -liberty -Wl,-Bdynamic -ldl
# All of the command but its main(), which tests link with too.
RUNNER := $(O)/obj/runner.a
RUNNER_OBJS := $(call objects,$(filter-out %/main.c,$(wildcard tools/cli/*.c tools/bpf/*.[cS] \
	tools/image/*.c)) tools/util.c $(addprefix tools/agent/,binding.c bundle.c clock.c protocol.c))
AGENT_OBJS := $(call objects,$(wildcard tools/agent/*.[cS]) tools/image/fatbin.c)

all: $(O)/bin/gpumap $(O)/lib/gpumap/agent.so

$(O)/obj/tools/bpf/trampoline_ptx.o: $(O)/trampoline.ptx

$(RUNNER): $(RUNNER_OBJS)
	$(call step,AR) rm -f $@ && $(AR) rcs $@ $^

$(O)/bin/gpumap: $(O)/obj/tools/cli/main.o $(RUNNER) $(LIB)
	$(call step,LD) $(CC) $(ALL_CFLAGS) $(LDFLAGS) $^ $(RUNNER_LIBS) -o $@

# The target may have a libgpumap of its own, so ours is hidden; its dlsym must see past the hooks.
$(O)/lib/gpumap/agent.so: $(AGENT_OBJS) $(LIB)
	$(call step,LD) $(CC) $(ALL_CFLAGS) $(LDFLAGS) -shared $^ -ldl -o $@ \
		-Wl,-z,defs,-z,nodelete,-Bsymbolic,--exclude-libs,ALL,--wrap,dlsym

all: $(patsubst tools/%.c,$(O)/%.o,$(wildcard tools/examples/*.bpf.c))
all: $(if $(NVCC),$(O)/examples/vector_add)

$(O)/%.bpf.o: tools/%.bpf.c $(wildcard trampoline/include/gpumap/probe*.h)
	$(call step,BPF) $(CLANG) $(BPF_CFLAGS) -c $< -o $@

# No flags: the point is that it is built as anyone would build it.
$(O)/examples/vector_add: tools/examples/vector_add.cu
	$(call step,NVCC) $(NVCC) $< -o $@
