# SPDX-License-Identifier: MIT

TEST_GEN_PROGS := images command overlap hooks waits programs harmless frameworks lanes gaps cubins timing memory

# The runtime program, built in each way. Machine code for a GPU that nvcc does not know is left out.
FLAGS_stripped := -Xlinker -s
FLAGS_shared := -cudart shared -Xlinker -rpath,$(dir $(NVCC))../lib64:$(dir $(NVCC))../lib \
	--default-stream per-thread
FLAGS_debug := -G
FLAGS_unfused := -lineinfo -fmad=false -Xfatbin -compress=false
FLAGS_relocatable := -rdc=true
FLAGS_hopper := -gencode arch=compute_75,code=[sm_75,compute_75] -gencode arch=compute_90,code=[sm_90,compute_90]
FLAGS_machine := $(foreach sm,75 80 90,-gencode arch=compute_$(sm),code=sm_$(sm))
FLAGS_linked := -rdc=true $(FLAGS_machine)
BUILDS := $(if $(NVCC),stripped shared debug unfused relocatable \
	$(if $(filter compute_90,$(shell $(NVCC) --list-gpu-arch)),hopper machine linked))

# One kernel, in each kind of image.
IMAGE_plain := -Xfatbin -compress=false
IMAGE_lz4 := -Xfatbin -compress-all --compress-mode=speed
IMAGE_zstd := -Xfatbin -compress-all --compress-mode=size
IMAGE_several := $(foreach sm,75 80 90,-gencode arch=compute_$(sm),code=[sm_$(sm),compute_$(sm)])
IMAGE_machine := -gencode arch=compute_80,code=sm_80
IMAGE_special := -gencode arch=compute_90a,code=sm_90a -gencode arch=compute_90,code=compute_90
IMAGES := $(if $(and $(NVCC),$(findstring compress-mode,$(shell $(NVCC) --help))), \
	$(patsubst %,add-%.fatbin,plain lz4 zstd several machine special) add.cubin add-lines.cubin add.o)

TEST_GEN_FILES := $(patsubst probes/%.c,%.o,$(wildcard probes/*.bpf.c)) driver \
	next libnext1.so libnext2.so \
	$(BUILDS:%=runtime-%) $(if $(NVCC),streams situations mixed) $(IMAGES) \
	$(if $(filter hopper,$(BUILDS)),divergent divergent-machine trading nesting spins spins-ptx patterns patterns-hopper patterns.cubin)
TEST_FILES := add.ptx corners.ptx workloads.py triton_matmul.py ../../tools/bench/probes/models.py
TEST_FILES += types.ptx probes/cells.bpf.c patterns.cu triton_patterns.py compiled_model.py versus_ncu.py

include ../suite.mk
include ../tools/runner.mk
include ../standin/standin.mk

$(OUTPUT)/runtime-%: runtime.cu graphs.cu runtime.cuh
	$(Q)$(NVCC) $(FLAGS_$*) $(filter %.cu,$^) -o $@

$(OUTPUT)/trading: NVCC_TEST_FLAGS += -gencode arch=compute_90a,code=[sm_90a,compute_90a]
$(OUTPUT)/patterns: NVCC_TEST_FLAGS += -lineinfo
$(OUTPUT)/nesting: NVCC_TEST_FLAGS += -rdc=true
$(OUTPUT)/spins-ptx: spins.cu runtime.cuh
	$(Q)$(NVCC) -gencode arch=compute_75,code=compute_75 $< -o $@

$(OUTPUT)/divergent-machine: divergent.cu
	$(Q)$(NVCC) $(FLAGS_machine) $< -o $@

$(OUTPUT)/spins: NVCC_TEST_FLAGS += $(FLAGS_machine)
$(OUTPUT)/situations $(OUTPUT)/mixed $(OUTPUT)/spins: driver_api.cuh runtime.cuh

# Linked with the stand-in only for its name: it runs on whichever driver is found.
$(OUTPUT)/driver: driver.c $(STANDIN)
	$(Q)$(CC) $(CFLAGS) $^ -ldl -o $@

$(OUTPUT)/add-%.fatbin: add.cu
	$(Q)$(NVCC) -fatbin $(IMAGE_$*) $< -o $@

$(OUTPUT)/add.cubin $(OUTPUT)/add-lines.cubin: add.cu
	$(Q)$(NVCC) -cubin -arch=sm_80 $(if $(findstring -lines,$(@F)),-lineinfo) $< -o $@

$(OUTPUT)/patterns-hopper: patterns.cu
	$(Q)$(NVCC) -arch=sm_90 -lineinfo $< -o $@

$(OUTPUT)/patterns.cubin: patterns.cu
	$(Q)$(NVCC) -cubin -arch=sm_80 -lineinfo $< -o $@

$(OUTPUT)/add.o: add.cu
	$(Q)$(NVCC) -c -rdc=true $< -o $@

all: $(O)/selftests/attach-sample
$(O)/selftests/attach-sample: sample.c $(O)/obj/runner.a $(O)/lib/libgpumap.a
	$(Q)$(CC) $(CFLAGS) $^ $(RUNNER_LIBS) -o $@

$(OUTPUT)/libnext%.so: next.c
	$(Q)$(CC) $(CFLAGS) -DLEVEL=$* -fPIC -shared -Wl,-soname,$(@F) $< -ldl -o $@

$(OUTPUT)/next: next.c $(OUTPUT)/libnext2.so $(OUTPUT)/libnext1.so
	$(Q)$(CC) $(CFLAGS) -Wl,--no-as-needed,-rpath,'$$ORIGIN' $^ -ldl -o $@

# The stand-in again, as a driver from before CUDA 12.3.
OLD_STANDIN := $(OUTPUT)/standin-old/libcuda.so.1
$(OLD_STANDIN): $(filter-out %/describe.c,$(STANDIN_SOURCES)) $(LOCAL_HDRS)
	@mkdir -p $(@D)
	$(Q)$(CC) $(CFLAGS) -D_GNU_SOURCE= -fPIC -fvisibility=hidden -shared \
		-Wl,-Bsymbolic,-soname,$(@F) $(filter %.c,$^) -o $@

.PHONY: install_old_standin
install: install_old_standin
install_old_standin: $(OLD_STANDIN)
	@mkdir -p $(INSTALL_PATH)
	@rsync -a $(<D) $(INSTALL_PATH)/
