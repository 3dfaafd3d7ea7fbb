// SPDX-License-Identifier: GPL-2.0
/* gpumap: physically contiguous buffers that a GPU driver can pin. */
#include "gpumap.h"

#include <linux/module.h>

#define CREATE_TRACE_POINTS
#include "trace.h"

/* Undoes any part of the pool's set-up. Reclaim stops first, while the pages are still ours. */
static void drop_pool(void)
{
	gpumap_reclaim_exit();
	gpumap_quota_exit();
	gpumap_pool_destroy();
	gpumap_unreserve();
}

static int __init gpumap_init(void)
{
	int err;

	err = gpumap_reclaim_init();
	if (err)
		return err;

	gpumap.from_devicetree = gpumap_devicetree_has_pool();
	if (gpumap.from_devicetree)
		err = gpumap_devicetree_register();
	else
		err = gpumap_reserve() ?: gpumap_device_register(NULL);
	if (err) {
		drop_pool();
		return err;
	}

	pr_info("pool of %lu MiB in %u extent(s)%s\n", gpumap_mib(gpumap.pages), gpumap.nr_extents,
		gpumap.from_devicetree ? ", from the device tree" : "");
	return 0;
}
module_init(gpumap_init);

/* Files and dma-bufs hold the module, so the only buffers left are those that wait on a driver. */
static void __exit gpumap_exit(void)
{
	if (gpumap.from_devicetree)
		gpumap_devicetree_unregister();
	else
		gpumap_device_unregister();
	drop_pool();
}
module_exit(gpumap_exit);

MODULE_DESCRIPTION("Contiguous, pinnable buffers shared between CPU, GPU and devices");
MODULE_LICENSE("GPL");
