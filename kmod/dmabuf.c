// SPDX-License-Identifier: GPL-2.0
/*
 * Buffers as dma-bufs, for cameras and other devices. Importers take no page
 * references, so each dma-buf holds the buffer itself.
 */
#include "gpumap.h"

#include <linux/dma-buf.h>
#include <linux/dma-mapping.h>
#include <linux/module.h>
#include <linux/scatterlist.h>
#include <linux/slab.h>

#include "compat.h"

struct gpumap_export {
	struct gpumap_buffer *buf;
	char name[sizeof(KBUILD_MODNAME "-4294967295")]; /* fdinfo's only link to the buffer */
	struct mutex lock; /* protects mappings */
	struct list_head mappings;
};

/* One device's view, remembered so that CPU access can sync it. */
struct gpumap_dma_mapping {
	struct sg_table table;
	struct device *dev;
	enum dma_data_direction dir;
	struct list_head node;
};

/* The range is contiguous, so it is cut only where the device cannot take a longer segment. */
static int fill_table(struct sg_table *table, struct gpumap_range range, struct device *dev)
{
	size_t limit = min_t(size_t, dma_get_max_seg_size(dev), dma_max_mapping_size(dev));
	unsigned long step = max_t(unsigned long, PFN_DOWN(limit), 1);
	struct scatterlist *sg;
	int err, i;

	err = sg_alloc_table(table, DIV_ROUND_UP(range.pages, step), GFP_KERNEL);
	if (err)
		return err;

	for_each_sgtable_sg(table, sg, i) {
		unsigned long pages = min(step, range.pages);

		sg_set_page(sg, pfn_to_page(range.pfn), pages << PAGE_SHIFT, 0);
		range.pfn += pages;
		range.pages -= pages;
	}
	return 0;
}

static struct sg_table *gpumap_dmabuf_map(struct dma_buf_attachment *attachment,
					  enum dma_data_direction dir)
{
	struct gpumap_export *export = attachment->dmabuf->priv;
	struct gpumap_dma_mapping *mapping;
	int err;

	mapping = kzalloc(sizeof(*mapping), GFP_KERNEL);
	if (!mapping)
		return ERR_PTR(-ENOMEM);
	mapping->dev = attachment->dev;
	mapping->dir = dir;

	err = fill_table(&mapping->table, export->buf->range, mapping->dev);
	if (err)
		goto free_mapping;
	err = dma_map_sgtable(mapping->dev, &mapping->table, dir, 0);
	if (err)
		goto free_table;

	mutex_lock(&export->lock);
	list_add(&mapping->node, &export->mappings);
	mutex_unlock(&export->lock);
	return &mapping->table;

free_table:
	sg_free_table(&mapping->table);
free_mapping:
	kfree(mapping);
	return ERR_PTR(err);
}

static void gpumap_dmabuf_unmap(struct dma_buf_attachment *attachment, struct sg_table *table,
				enum dma_data_direction dir)
{
	struct gpumap_dma_mapping *mapping = container_of(table, struct gpumap_dma_mapping, table);
	struct gpumap_export *export = attachment->dmabuf->priv;

	mutex_lock(&export->lock);
	list_del(&mapping->node);
	mutex_unlock(&export->lock);

	dma_unmap_sgtable(mapping->dev, table, mapping->dir, 0);
	sg_free_table(table);
	kfree(mapping);
}

/* The DMA API wants the direction that each mapping was made with, and not the CPU's. */
static int gpumap_dmabuf_begin_cpu_access(struct dma_buf *dmabuf, enum dma_data_direction dir)
{
	struct gpumap_export *export = dmabuf->priv;
	struct gpumap_dma_mapping *mapping;

	mutex_lock(&export->lock);
	list_for_each_entry(mapping, &export->mappings, node)
		dma_sync_sgtable_for_cpu(mapping->dev, &mapping->table, mapping->dir);
	mutex_unlock(&export->lock);
	return 0;
}

static int gpumap_dmabuf_end_cpu_access(struct dma_buf *dmabuf, enum dma_data_direction dir)
{
	struct gpumap_export *export = dmabuf->priv;
	struct gpumap_dma_mapping *mapping;

	mutex_lock(&export->lock);
	list_for_each_entry(mapping, &export->mappings, node)
		dma_sync_sgtable_for_device(mapping->dev, &mapping->table, mapping->dir);
	mutex_unlock(&export->lock);
	return 0;
}

static int gpumap_dmabuf_mmap(struct dma_buf *dmabuf, struct vm_area_struct *vma)
{
	struct gpumap_export *export = dmabuf->priv;

	return gpumap_buffer_mmap(export->buf, vma);
}

/* Contiguous pages are contiguous in the linear map too, so there is nothing to set up or undo. */
void *gpumap_dmabuf_vaddr(struct dma_buf *dmabuf)
{
	struct gpumap_export *export = dmabuf->priv;

	return page_address(pfn_to_page(export->buf->range.pfn));
}

static void gpumap_dmabuf_release(struct dma_buf *dmabuf)
{
	struct gpumap_export *export = dmabuf->priv;

	atomic_dec(&export->buf->exports);
	gpumap_buffer_put(export->buf);
	mutex_destroy(&export->lock);
	kfree(export);
}

static const struct dma_buf_ops gpumap_dmabuf_ops = {
	.map_dma_buf = gpumap_dmabuf_map,
	.unmap_dma_buf = gpumap_dmabuf_unmap,
	.begin_cpu_access = gpumap_dmabuf_begin_cpu_access,
	.end_cpu_access = gpumap_dmabuf_end_cpu_access,
	.mmap = gpumap_dmabuf_mmap,
	.vmap = gpumap_dmabuf_vmap,
	.release = gpumap_dmabuf_release,
};

/* Returns the fd of a new dma-buf. */
int gpumap_dmabuf_export(struct gpumap_buffer *buf)
{
	DEFINE_DMA_BUF_EXPORT_INFO(info);
	struct gpumap_export *export;
	struct dma_buf *dmabuf;
	int fd;

	export = kzalloc(sizeof(*export), GFP_KERNEL_ACCOUNT);
	if (!export)
		return -ENOMEM;
	export->buf = buf;
	snprintf(export->name, sizeof(export->name), KBUILD_MODNAME "-%u", buf->id);
	mutex_init(&export->lock);
	INIT_LIST_HEAD(&export->mappings);

	info.exp_name = export->name;
	info.ops = &gpumap_dmabuf_ops;
	info.size = gpumap_bytes(buf->range.pages);
	info.flags = O_RDWR;
	info.priv = export;
	dmabuf = dma_buf_export(&info);
	if (IS_ERR(dmabuf)) {
		kfree(export);
		return PTR_ERR(dmabuf);
	}

	/* From here on, gpumap_dmabuf_release() undoes everything. */
	kref_get(&buf->ref);
	atomic_inc(&buf->exports);
	fd = dma_buf_fd(dmabuf, O_CLOEXEC);
	if (fd < 0)
		dma_buf_put(dmabuf);
	return fd;
}

GPUMAP_IMPORT_NS("DMA_BUF");
