// SPDX-License-Identifier: GPL-2.0
/* How much of the pool each user holds. A buffer stays charged until its pages are free again. */
#include "gpumap.h"

#include <linux/capability.h>
#include <linux/user_namespace.h>

/* Pages by uid, as value entries. Protected by gpumap.lock. */
static DEFINE_XARRAY(charges);

/* The calling task's limit in pages, or 0 if it has none. */
unsigned long gpumap_quota_limit(void)
{
	unsigned long limit = READ_ONCE(gpumap_param_quota_pages);

	return limit && !ns_capable_noaudit(&init_user_ns, CAP_SYS_RESOURCE) ? limit : 0;
}

unsigned long gpumap_quota_used(kuid_t uid)
{
	void *entry = xa_load(&charges, __kuid_val(uid));

	lockdep_assert_held(&gpumap.lock);

	return entry ? xa_to_value(entry) : 0;
}

static int set_used(kuid_t uid, unsigned long pages)
{
	void *entry = pages ? xa_mk_value(pages) : NULL;

	return xa_err(xa_store(&charges, __kuid_val(uid), entry, GFP_KERNEL));
}

int gpumap_quota_charge(kuid_t uid, unsigned long pages)
{
	return set_used(uid, gpumap_quota_used(uid) + pages);
}

/* Cannot fail: the user's slot exists already. */
void gpumap_quota_uncharge(kuid_t uid, unsigned long pages)
{
	set_used(uid, gpumap_quota_used(uid) - pages);
}

/* Nobody is charged by now, but a charge that failed half-way leaves empty nodes behind. */
void gpumap_quota_exit(void)
{
	xa_destroy(&charges);
}
