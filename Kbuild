# SPDX-License-Identifier: GPL-2.0
obj-m := gpumap.o
gpumap-y := $(addprefix kmod/, main.o params.o reserve.o devicetree.o pool.o place.o runs.o \
	quota.o buffer.o reclaim.o device.o ioctl.o mmap.o sysfs.o)
gpumap-$(CONFIG_DMA_SHARED_BUFFER) += kmod/dmabuf.o

ccflags-y := -I$(src)/uapi -I$(src)/kmod
