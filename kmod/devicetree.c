// SPDX-License-Identifier: GPL-2.0
/*
 * Taking the pool from a reserved-memory region.
 *
 * The pool belongs to the module and not to the binding. Unbinding removes only
 * the device node, so open buffers stay valid, and binding again finds the same
 * pool with the same ranges in use.
 */
#include "gpumap.h"

#include <linux/module.h>
#include <linux/numa.h>
#include <linux/of.h>
#include <linux/of_reserved_mem.h>
#include <linux/platform_device.h>

/* The driver core keeps a probe's error to itself, and insmod should fail with it. */
static int probe_error;
static bool bound;

static const char *why_pages_are_unfit(struct gpumap_range range)
{
	unsigned long pfn;

	for (pfn = range.pfn; pfn < range.pfn + range.pages; pfn++) {
		if (!pfn_valid(pfn) || PageHighMem(pfn_to_page(pfn)))
			return "is not RAM in the kernel's linear map";
		if (page_zonenum(pfn_to_page(pfn)) == ZONE_MOVABLE)
			return "is in movable memory, where long-term pins fail: place it lower";
		if (!PageReserved(pfn_to_page(pfn)))
			return "was not set aside at boot";
	}
	return NULL;
}

static const char *why_region_is_unfit(struct device_node *node, struct gpumap_range *range)
{
	struct reserved_mem *region = of_reserved_mem_lookup(node);

	if (of_property_read_bool(node, "no-map"))
		return "is no-map, but pinned pages must be in the linear map: drop no-map";
	if (of_property_read_bool(node, "reusable"))
		return "is reusable (CMA), where a long-term pin never returns: drop reusable";
	if (!region || !region->size)
		return "was not set aside at boot: the boot loader must put it in the tree";
	if (region->ops)
		return "belongs to another allocator: drop its compatible";
	if (!PAGE_ALIGNED(region->base | region->size))
		return "does not start and end on a page boundary";

	range->pfn = PHYS_PFN(region->base);
	range->pages = PHYS_PFN(region->size);
	return why_pages_are_unfit(*range);
}

static int find_region(struct device *dev, struct gpumap_range *range)
{
	struct device_node *node = of_parse_phandle(dev->of_node, "memory-region", 0);
	const char *reason;

	if (!node) {
		dev_err(dev, "%pOF has no memory-region\n", dev->of_node);
		return -EINVAL;
	}
	reason = why_region_is_unfit(node, range);
	if (reason)
		dev_err(dev, "%pOF %s\n", node, reason);
	of_node_put(node);
	return reason ? -EINVAL : 0;
}

static void unbind(void *unused)
{
	gpumap_device_unregister();
	bound = false;
}

static int bind(struct device *dev)
{
	struct gpumap_range range;
	int err;

	err = find_region(dev, &range);
	if (err)
		return err;

	if (bound || (gpumap.nr_extents && gpumap.extents[0].pfn != range.pfn)) {
		dev_err(dev, "there is a pool already, and only one is supported\n");
		return -EBUSY;
	}
	if (!gpumap.nr_extents) {
		err = gpumap_pool_add(range);
		if (err)
			return err;
	}

	err = gpumap_device_register(dev);
	if (err)
		return err;
	bound = true;
	return devm_add_action_or_reset(dev, unbind, NULL);
}

static int gpumap_probe(struct platform_device *pdev)
{
	probe_error = bind(&pdev->dev);
	return probe_error;
}

static const struct of_device_id gpumap_of_match[] = { { .compatible = "gpumap,pool" }, {} };
MODULE_DEVICE_TABLE(of, gpumap_of_match);

static struct platform_driver gpumap_driver = {
	.probe = gpumap_probe,
	.driver = {
		.name = KBUILD_MODNAME,
		.of_match_table = gpumap_of_match,
		.probe_type = PROBE_FORCE_SYNCHRONOUS,
	},
};

bool gpumap_devicetree_has_pool(void)
{
	struct device_node *node;

	for_each_matching_node(node, gpumap_of_match) {
		if (of_device_is_available(node)) {
			of_node_put(node);
			return true;
		}
	}
	return false;
}

int gpumap_devicetree_register(void)
{
	int err;

	if (gpumap_param_pool_pages || gpumap_param_node != NUMA_NO_NODE)
		pr_notice("the device tree gives the pool, so pool_size and node are ignored\n");

	err = platform_driver_register(&gpumap_driver);
	if (err || bound)
		return err;

	platform_driver_unregister(&gpumap_driver);
	if (probe_error)
		return probe_error;

	pr_err("the gpumap,pool node was not probed: it must be a child of the root or of a bus\n");
	return -ENODEV;
}

void gpumap_devicetree_unregister(void)
{
	platform_driver_unregister(&gpumap_driver);
}
