# SPDX-License-Identifier: MIT

# The oldest GPU that gpumap and this nvcc both support. The driver compiles its PTX for newer ones.
NVCC_ARCH = $(shell $(NVCC) --list-gpu-code | sed -n 's/^sm_//p' | sort -n | \
	awk '$$1 >= 70 { print "sm_" $$1; exit }')
NVCC_FLAGS = -O3 -arch=$(NVCC_ARCH) -Wno-deprecated-gpu-targets -Xcompiler -Wall,-Wextra \
	$(if $(CI),-Werror all-warnings)
