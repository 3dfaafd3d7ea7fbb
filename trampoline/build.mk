# SPDX-License-Identifier: MIT

# A driver refuses PTX newer than itself. ISA 6.4 has all that we use, and JetPack 5 reads up to 7.4.
PTX_CFLAGS := --target=nvptx64-nvidia-cuda -march=sm_70 -Xclang -target-feature -Xclang +ptx64 \
	-std=gnu11 -O2 -ffreestanding -Xclang -fconvergent-functions -fno-unroll-loops -fno-jump-tables

# Snippets are pasted into others' kernels, whose labels a compiler has named in the same way.
$(O)/trampoline.ptx: trampoline/snippets.c
	@mkdir -p $(O)/obj
	$(call step,PTX) $(CLANG) $(PTX_CFLAGS) $(WARNINGS) $(INCLUDES) \
		-MMD -MP -MF $(O)/obj/trampoline.d -S $< -o $@
	@sed -i -E 's/(\$$L__|\bL)BB/$$gm_BB/g; s/__local_depot/__gpumap_depot/g' $@

all: $(O)/trampoline.ptx
