/* SPDX-License-Identifier: GPL-2.0 */
/*
 * Every difference between the kernels that we support, 5.10 and later.
 *
 * Vendors backport, so a version number does not prove that an interface is
 * absent. Each case either tests a macro that came with the change, or has an
 * old branch that is also right on a kernel with the backport.
 */
#ifndef GPUMAP_COMPAT_H
#define GPUMAP_COMPAT_H

#include <linux/dma-buf.h>
#include <linux/gfp.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/version.h>

/* Only for ->mmap, where nobody else can see the VMA yet. */
static inline void gpumap_vm_flags_mod(struct vm_area_struct *vma, vm_flags_t set, vm_flags_t clear)
{
#if LINUX_VERSION_CODE >= KERNEL_VERSION(6, 3, 0)
	vm_flags_mod(vma, set, clear);
#else
	/* The cast is for backports of vm_flags_mod(), which make the field const. */
	*(vm_flags_t *)&vma->vm_flags = (vma->vm_flags | set) & ~clear;
#endif
}

static inline int gpumap_alloc_contig_range(unsigned long start, unsigned long end, gfp_t gfp)
{
#if !defined(CONFIG_CONTIG_ALLOC)
	return -EOPNOTSUPP;
#elif defined(ACR_FLAGS_NONE)
	return alloc_contig_range(start, end, ACR_FLAGS_NONE, gfp);
#else
	return alloc_contig_range(start, end, MIGRATE_MOVABLE, gfp);
#endif
}

/* dma_buf_ops.vmap returned the address until 5.11, and its struct was renamed in 5.18. */
void *gpumap_dmabuf_vaddr(struct dma_buf *dmabuf);

#if defined(IOSYS_MAP_INIT_VADDR)
static inline int gpumap_dmabuf_vmap(struct dma_buf *dmabuf, struct iosys_map *map)
{
	iosys_map_set_vaddr(map, gpumap_dmabuf_vaddr(dmabuf));
	return 0;
}
#elif defined(DMA_BUF_MAP_INIT_VADDR)
static inline int gpumap_dmabuf_vmap(struct dma_buf *dmabuf, struct dma_buf_map *map)
{
	dma_buf_map_set_vaddr(map, gpumap_dmabuf_vaddr(dmabuf));
	return 0;
}
#else
#define gpumap_dmabuf_vmap gpumap_dmabuf_vaddr
#endif

/* The argument became a string in 6.13. What the macro expands to has never changed. */
#define GPUMAP_IMPORT_NS(name) MODULE_INFO(import_ns, name)

#endif
