// SPDX-License-Identifier: GPL-2.0
/* Module parameters. */
#include "gpumap.h"

#include <linux/moduleparam.h>
#include <linux/numa.h>
#include <linux/overflow.h>
#include <linux/string.h>
#include <linux/sysfs.h>

unsigned long gpumap_param_pool_pages;
unsigned long gpumap_param_quota_pages;
int gpumap_param_node = NUMA_NO_NODE;

static const struct {
	const char *name;
	unsigned int shift;
} units[] = {
	{ "", 0 },    { "B", 0 },    { "K", 10 }, { "KB", 10 }, { "KiB", 10 }, { "M", 20 },
	{ "MB", 20 }, { "MiB", 20 }, { "G", 30 }, { "GB", 30 }, { "GiB", 30 },
};

/* memparse() would wrap around on overflow, read "010" as 8 and take "64E" for a size. */
static int parse_size(const char *text, u64 *bytes)
{
	size_t digits = strspn(text, "0123456789");
	char number[24], unit[8];
	unsigned int i;
	u64 count;

	if (digits >= sizeof(number) || strscpy(unit, text + digits, sizeof(unit)) < 0)
		return -EINVAL;
	strscpy(number, text, digits + 1);
	if (kstrtou64(number, 10, &count))
		return -EINVAL;

	for (i = 0; i < ARRAY_SIZE(units); i++)
		if (!strcasecmp(strim(unit), units[i].name))
			return check_shl_overflow(count, units[i].shift, bytes) ? -ERANGE : 0;
	return -EINVAL;
}

static int set_pages(const char *text, const struct kernel_param *param)
{
	u64 bytes;

	if (parse_size(text, &bytes) || bytes > gpumap_bytes(GPUMAP_RUNS_MAX_PAGES)) {
		pr_err("%s is not a size that memory can have: write it like 64M, 64MiB or 1G\n",
		       param->name);
		return -EINVAL;
	}
	WRITE_ONCE(*(unsigned long *)param->arg, PFN_UP(bytes));
	return 0;
}

static int set_pool_pages(const char *text, const struct kernel_param *param)
{
	int err = set_pages(text, param);

	if (!err && !gpumap_param_pool_pages) {
		pr_err("pool_size cannot be 0: leave it out for the default\n");
		return -EINVAL;
	}
	return err;
}

static int get_pages(char *text, const struct kernel_param *param)
{
	return sprintf(text, "%llu\n", gpumap_bytes(READ_ONCE(*(unsigned long *)param->arg)));
}

static const struct kernel_param_ops pool_size_ops = { .set = set_pool_pages, .get = get_pages };
module_param_cb(pool_size, &pool_size_ops, &gpumap_param_pool_pages, 0444);
MODULE_PARM_DESC(pool_size, "Memory to set aside (default 128M, or a quarter of RAM if less)");

static const struct kernel_param_ops user_quota_ops = { .set = set_pages, .get = get_pages };
module_param_cb(user_quota, &user_quota_ops, &gpumap_param_quota_pages, 0644);
MODULE_PARM_DESC(user_quota, "Most that one user may hold (default 0, no limit)");

module_param_named(node, gpumap_param_node, int, 0444);
MODULE_PARM_DESC(node, "NUMA node to take the pool from (default -1, any)");
