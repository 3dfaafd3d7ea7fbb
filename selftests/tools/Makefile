# SPDX-License-Identifier: MIT

TEST_GEN_PROGS := cli output launches examples helpers maps hash events safety live isa random checker contexts adds \
	source

REFUSALS := $(shell sed -n 's/^\#.*if CASE == //p' probes/refused.bpf.c)
CPUS := $(shell $(CLANG) -target bpf -mcpu=help -x c -c /dev/null -o /dev/null 2>&1 | grep -ow 'v[1-9]' | sort -u)
TEST_GEN_FILES := $(patsubst probes/%.c,%.o,$(filter-out %/refused.bpf.c,$(wildcard probes/*.bpf.c))) \
	$(REFUSALS:%=refused-%.bpf.o) $(CPUS:%=language-%.bpf.o) language-compressed.bpf.o tally.so \
	$(if $(NVCC),target)
TEST_FILES := probes/refused.bpf.c probes/stopped.bpf.c \
	$(wildcard $(O)/examples/*.bpf.o $(O)/examples/vector_add)

include ../suite.mk
include runner.mk

CFLAGS += -DGPUMAP_VERSION='"test"'
LIBRARY := $(O)/lib/libgpumap.a
RUNNER := $(OUTPUT)/synthetic.o $(O)/obj/cli.a $(O)/obj/runner.a $(LIBRARY)

$(OUTPUT)/refused-%.bpf.o: probes/refused.bpf.c $(PROBE_HDRS)
	$(Q)$(CLANG) $(BPF_CFLAGS) -DCASE=$* -c $< -o $@

$(OUTPUT)/language-v%.bpf.o: probes/language.bpf.c $(PROBE_HDRS)
	$(Q)$(CLANG) $(BPF_CFLAGS) -mcpu=v$* -c $< -o $@

$(OUTPUT)/language-compressed.bpf.o: probes/language.bpf.c $(PROBE_HDRS)
	$(Q)$(CLANG) $(BPF_CFLAGS) -gz -c $< -o $@

$(OUTPUT)/tally.so: tally.c
	$(Q)$(CC) $(CFLAGS) -shared -fPIC $< -o $@

# Atomics other than add are in v3.
$(OUTPUT)/helpers.bpf.o: BPF_CFLAGS += -mcpu=v3

$(OUTPUT)/synthetic.o: synthetic.c $(LOCAL_HDRS) $(O)/obj/runner.a
	$(Q)$(CC) $(CFLAGS) -c $< -o $@

$(OUTPUT)/live: $(LIBRARY)
$(addprefix $(OUTPUT)/,isa random checker contexts): $(RUNNER)
$(addprefix $(OUTPUT)/,isa random checker contexts): LDLIBS += $(RUNNER_LIBS)

all: $(O)/selftests/isa-plugin $(O)/selftests/check-time
$(O)/selftests/isa-plugin: isa_plugin.c
$(O)/selftests/check-time: check_time.c
$(O)/selftests/isa-plugin $(O)/selftests/check-time: $(RUNNER)
	$(Q)$(CC) $(CFLAGS) $(filter %.c,$^) $(RUNNER) $(RUNNER_LIBS) -o $@
