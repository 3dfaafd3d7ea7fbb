# SPDX-License-Identifier: MIT

# The command carries its libraries with it, so that build/ runs wherever it is copied.
export RUNNER_LIBS := -Wl,-Bstatic -lbpf -ldw -lelf -lz -llzma -lbz2 -lzstd -llz4 -ljson-c -liberty \
	-Wl,-Bdynamic -ldl
# The engine, and the command but for its main(). Tests link with both.
RUNNER := $(O)/obj/runner.a
CLI := $(O)/obj/cli.a
WIRE_SOURCES := $(wildcard tools/wire/*.c)
RUNNER_OBJS := $(call objects,$(wildcard tools/runner/*.c tools/bpf/*.[cS] tools/image/*.c) \
	tools/util.c $(WIRE_SOURCES))
CLI_OBJS := $(call objects,$(filter-out %/main.c,$(wildcard tools/cli/*.c tools/cli/*/*.c)))
AGENT_OBJS := $(call objects,$(wildcard tools/agent/*.[cS] tools/agent/*/*.c) $(WIRE_SOURCES) \
	tools/image/fatbin.c)

all: $(O)/bin/gpumap $(O)/lib/gpumap/agent.so

$(O)/obj/tools/bpf/trampoline_ptx.o: $(O)/trampoline.ptx

$(RUNNER): $(RUNNER_OBJS)
$(CLI): $(CLI_OBJS)
$(RUNNER) $(CLI):
	$(call step,AR) rm -f $@ && $(AR) rcs $@ $^

$(O)/bin/gpumap: $(O)/obj/tools/cli/main.o $(CLI) $(RUNNER) $(LIB)
	$(call step,LD) $(CC) $(ALL_CFLAGS) $(LDFLAGS) $^ $(RUNNER_LIBS) -o $@

# The target may have a libgpumap of its own, so ours is hidden; its dlsym must see past the hooks.
$(O)/lib/gpumap/agent.so: $(AGENT_OBJS) $(LIB)
	$(call step,LD) $(CC) $(ALL_CFLAGS) $(LDFLAGS) -shared -static-libgcc $^ -ldl -o $@ \
		-Wl,-z,defs,-z,nodelete,-Bsymbolic,--exclude-libs,ALL,--wrap,dlsym

all: $(patsubst tools/%.c,$(O)/%.o,$(wildcard tools/examples/*.bpf.c))
all: $(if $(NVCC),$(O)/examples/vector_add)

$(O)/%.bpf.o: tools/%.bpf.c $(wildcard trampoline/include/gpumap/probe*.h)
	$(call step,BPF) $(CLANG) $(BPF_CFLAGS) -c $< -o $@

# No flags: the point is that it is built as anyone would build it.
$(O)/examples/vector_add: tools/examples/vector_add.cu
	$(call step,NVCC) $(NVCC) $< -o $@
