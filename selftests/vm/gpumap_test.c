// SPDX-License-Identifier: GPL-2.0
/* The test guests' stand-in for a GPU driver, and for a long uptime. Never for a real machine. */
#include <linux/fs.h>
#include <linux/miscdevice.h>
#include <linux/mm.h>
#include <linux/module.h>
#include <linux/mutex.h>
#include <linux/sched.h>
#include <linux/slab.h>
#include <linux/uaccess.h>
#include <linux/version.h>
#include <linux/xarray.h>

#include "gpumap_test.h"

#if LINUX_VERSION_CODE < KERNEL_VERSION(6, 5, 0)
#define get_user_pages(start, count, flags, pages) get_user_pages(start, count, flags, pages, NULL)
#define pin_user_pages(start, count, flags, pages) pin_user_pages(start, count, flags, pages, NULL)
#endif

#define FRAGMENT_ORDER 4

/* Before 5.12, a long-term pin needs contiguous memory of its own: 8 bytes for each page. */
#define PIN_BATCH 512UL

struct client {
	struct mutex lock; /* serialises ioctls */
	struct xarray pins;
	struct list_head held;
};

struct pin {
	u32 method;
	unsigned long count;
	struct page *pages[];
};

static void pin_release(struct pin *pin)
{
	unsigned long i;

	for (i = 0; i < pin->count; i++) {
		if (pin->method == GPUMAP_TEST_PIN_NVMAP) {
			put_page(pin->pages[i]);
		} else {
			set_page_dirty_lock(pin->pages[i]);
			unpin_user_page(pin->pages[i]);
		}
	}
	kvfree(pin);
}

static long pin_some(u32 method, unsigned long addr, unsigned long count, struct page **pages)
{
	switch (method) {
	case GPUMAP_TEST_PIN_LONGTERM:
		return pin_user_pages(addr, count, FOLL_WRITE | FOLL_LONGTERM, pages);
	case GPUMAP_TEST_PIN_SHORT:
		return pin_user_pages(addr, count, FOLL_WRITE, pages);
	case GPUMAP_TEST_PIN_NVMAP:
		return get_user_pages(addr, count, FOLL_FORCE | FOLL_WRITE, pages);
	}
	return -EINVAL;
}

static int pin_all(struct pin *pin, unsigned long addr, unsigned long count)
{
	while (pin->count < count) {
		long got;

		mmap_read_lock(current->mm);
		got = pin_some(pin->method, addr + (pin->count << PAGE_SHIFT),
			       min(count - pin->count, PIN_BATCH), pin->pages + pin->count);
		mmap_read_unlock(current->mm);
		if (got <= 0)
			return got ?: -EFAULT;
		pin->count += got;
	}
	return 0;
}

static unsigned long count_runs(const struct pin *pin)
{
	unsigned long i, runs = 1;

	for (i = 1; i < pin->count; i++)
		runs += page_to_pfn(pin->pages[i]) != page_to_pfn(pin->pages[i - 1]) + 1;
	return runs;
}

static bool is_cacheable(unsigned long addr)
{
	struct vm_area_struct *vma;
	bool ordinary;

	mmap_read_lock(current->mm);
	vma = find_vma(current->mm, addr);
	ordinary =
		vma && pgprot_val(vma->vm_page_prot) == pgprot_val(vm_get_page_prot(vma->vm_flags));
	mmap_read_unlock(current->mm);
	return ordinary;
}

static int do_pin(struct client *client, struct gpumap_test_pin __user *user)
{
	struct gpumap_test_pin args;
	struct pin *pin;
	int err;

	if (copy_from_user(&args, user, sizeof(args)))
		return -EFAULT;
	if (!PAGE_ALIGNED(args.addr) || !args.size || PFN_DOWN(args.size) > totalram_pages())
		return -EINVAL;

	pin = kvzalloc(struct_size(pin, pages, PFN_UP(args.size)), GFP_KERNEL);
	if (!pin)
		return -ENOMEM;
	pin->method = args.method;

	err = pin_all(pin, args.addr, PFN_UP(args.size));
	if (!err)
		err = xa_alloc(&client->pins, &args.handle, pin, xa_limit_31b, GFP_KERNEL);
	if (err) {
		pin_release(pin);
		return err;
	}

	args.phys = PFN_PHYS(page_to_pfn(pin->pages[0]));
	args.runs = count_runs(pin);
	args.cacheable = is_cacheable(args.addr);
	return copy_to_user(user, &args, sizeof(args)) ? -EFAULT : 0;
}

static int do_unpin(struct client *client, struct gpumap_test_unpin __user *user)
{
	struct pin *pin;
	u32 handle;

	if (get_user(handle, &user->handle))
		return -EFAULT;
	pin = xa_erase(&client->pins, handle);
	if (!pin)
		return -ENOENT;
	pin_release(pin);
	return 0;
}

static int do_io(struct client *client, struct gpumap_test_io __user *user, bool write)
{
	struct gpumap_test_io io;
	struct pin *pin;
	u64 end;

	if (copy_from_user(&io, user, sizeof(io)))
		return -EFAULT;
	pin = xa_load(&client->pins, io.handle);
	if (!pin)
		return -ENOENT;
	if (check_add_overflow(io.offset, io.size, &end) || end > PFN_PHYS(pin->count))
		return -EINVAL;

	while (io.offset < end) {
		size_t skip = offset_in_page(io.offset);
		size_t size = min_t(u64, end - io.offset, PAGE_SIZE - skip);
		void *pinned = page_address(pin->pages[PFN_DOWN(io.offset)]) + skip;
		void __user *data = u64_to_user_ptr(io.data);

		if (write ? copy_from_user(pinned, data, size) : copy_to_user(data, pinned, size))
			return -EFAULT;
		io.offset += size;
		io.data += size;
	}
	return 0;
}

/*
 * Takes blocks until none is left, and keeps one page of each. The rest is freed
 * at once, so memory never runs short. The last round dips into the reserves
 * below the watermarks, which would otherwise keep a few long runs.
 */
static int do_fragment(struct client *client, struct gpumap_test_fragment __user *user)
{
	static const gfp_t rounds[] = { GFP_KERNEL | __GFP_RETRY_MAYFAIL, GFP_ATOMIC };
	unsigned int round, i;
	struct page *page;
	u64 held = 0;

	for (round = 0; round < ARRAY_SIZE(rounds); round++) {
		while ((page = alloc_pages(rounds[round] | __GFP_NOWARN, FRAGMENT_ORDER))) {
			split_page(page, FRAGMENT_ORDER);
			for (i = 1; i < 1 << FRAGMENT_ORDER; i++)
				__free_page(page + i);
			list_add(&page->lru, &client->held);
			held += PAGE_SIZE;
			cond_resched();
		}
	}
	return put_user(held, &user->held);
}

static long dispatch(struct client *client, unsigned int cmd, void __user *user)
{
	switch (cmd) {
	case GPUMAP_TEST_IOC_PIN:
		return do_pin(client, user);
	case GPUMAP_TEST_IOC_UNPIN:
		return do_unpin(client, user);
	case GPUMAP_TEST_IOC_READ:
		return do_io(client, user, false);
	case GPUMAP_TEST_IOC_WRITE:
		return do_io(client, user, true);
	case GPUMAP_TEST_IOC_FRAGMENT:
		return do_fragment(client, user);
	}
	return -ENOTTY;
}

static long test_ioctl(struct file *file, unsigned int cmd, unsigned long arg)
{
	struct client *client = file->private_data;
	long ret;

	mutex_lock(&client->lock);
	ret = dispatch(client, cmd, (void __user *)arg);
	mutex_unlock(&client->lock);
	return ret;
}

static int test_open(struct inode *inode, struct file *file)
{
	struct client *client = kzalloc(sizeof(*client), GFP_KERNEL);

	if (!client)
		return -ENOMEM;
	mutex_init(&client->lock);
	xa_init_flags(&client->pins, XA_FLAGS_ALLOC1);
	INIT_LIST_HEAD(&client->held);
	file->private_data = client;
	return 0;
}

static int test_release(struct inode *inode, struct file *file)
{
	struct client *client = file->private_data;
	struct page *page, *next;
	unsigned long handle;
	struct pin *pin;

	xa_for_each(&client->pins, handle, pin)
		pin_release(pin);
	xa_destroy(&client->pins);

	list_for_each_entry_safe(page, next, &client->held, lru) {
		list_del(&page->lru);
		__free_page(page);
	}
	kfree(client);
	return 0;
}

static const struct file_operations test_fops = {
	.owner = THIS_MODULE,
	.open = test_open,
	.release = test_release,
	.unlocked_ioctl = test_ioctl,
};

/* Open to all, like a GPU's node, so that tests can pin as any user. */
static struct miscdevice test_device = {
	.minor = MISC_DYNAMIC_MINOR,
	.name = KBUILD_MODNAME,
	.fops = &test_fops,
	.mode = 0666,
};
module_misc_device(test_device);

MODULE_DESCRIPTION("Pins pages as GPU drivers do, and fragments memory, for gpumap's tests");
MODULE_LICENSE("GPL");
