// SPDX-License-Identifier: GPL-2.0
/* Statistics in /sys/class/misc/gpumap, one value to a file. */
#include "gpumap.h"

#include <linux/device.h>
#include <linux/sysfs.h>

struct gpumap_stat {
	struct device_attribute attr;
	const unsigned long *value; /* protected by gpumap.lock */
	unsigned long scale;
};

static ssize_t stat_show(struct device *dev, struct device_attribute *attr, char *text)
{
	const struct gpumap_stat *stat = container_of(attr, struct gpumap_stat, attr);
	u64 value;

	mutex_lock(&gpumap.lock);
	value = *stat->value;
	mutex_unlock(&gpumap.lock);
	return sysfs_emit(text, "%llu\n", value * stat->scale);
}

#define GPUMAP_STAT(name, value, scale) \
	struct gpumap_stat stat_##name = { __ATTR(name, 0444, stat_show, NULL), value, scale }

static GPUMAP_STAT(pool_size, &gpumap.pages, PAGE_SIZE);
static GPUMAP_STAT(pool_used, &gpumap.used_pages, PAGE_SIZE);
static GPUMAP_STAT(pool_waiting, &gpumap.waiting_pages, PAGE_SIZE);
static GPUMAP_STAT(buffers, &gpumap.nr_buffers, 1);
static GPUMAP_STAT(failed_full, &gpumap.failed.full, 1);
static GPUMAP_STAT(failed_fragmented, &gpumap.failed.fragmented, 1);
static GPUMAP_STAT(failed_quota, &gpumap.failed.quota, 1);

static ssize_t largest_free_show(struct device *dev, struct device_attribute *attr, char *text)
{
	unsigned long pages;

	mutex_lock(&gpumap.lock);
	pages = gpumap_pool_largest_free();
	mutex_unlock(&gpumap.lock);
	return sysfs_emit(text, "%llu\n", gpumap_bytes(pages));
}
static DEVICE_ATTR_RO(largest_free);

static ssize_t extents_show(struct device *dev, struct device_attribute *attr, char *text)
{
	return sysfs_emit(text, "%u\n", gpumap.nr_extents);
}
static DEVICE_ATTR_RO(extents);

static ssize_t source_show(struct device *dev, struct device_attribute *attr, char *text)
{
	return sysfs_emit(text, "%s\n", gpumap.from_devicetree ? "device-tree" : "page-allocator");
}
static DEVICE_ATTR_RO(source);

static struct attribute *gpumap_attrs[] = {
	&stat_pool_size.attr.attr,
	&stat_pool_used.attr.attr,
	&stat_pool_waiting.attr.attr,
	&stat_buffers.attr.attr,
	&stat_failed_full.attr.attr,
	&stat_failed_fragmented.attr.attr,
	&stat_failed_quota.attr.attr,
	&dev_attr_largest_free.attr,
	&dev_attr_extents.attr,
	&dev_attr_source.attr,
	NULL,
};

static const struct attribute_group gpumap_group = { .attrs = gpumap_attrs };

const struct attribute_group *gpumap_groups[] = { &gpumap_group, NULL };
