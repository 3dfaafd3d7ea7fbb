// SPDX-License-Identifier: GPL-2.0
/*
 * Getting a closed buffer's pages back: wait until nobody holds them, then zero them.
 *
 * A pin outlives munmap() and close(), and nothing calls us when it ends. So
 * waiting buffers are polled, on a timer and before an allocation fails.
 *
 * We zero when pages come back and not when they go out. Allocation is then
 * quick, which matters under mmap_lock, and old data does not lie in the pool.
 */
#include "gpumap.h"

#include <linux/highmem.h>
#include <linux/sched.h>
#include <linux/srcu.h>
#include <linux/workqueue.h>

#include "trace.h"

#define POLL_INTERVAL (HZ / 10)

static void poll_waiting(struct work_struct *work);

static LIST_HEAD(waiting); /* protected by gpumap.lock */
static struct workqueue_struct *poll_queue;
static DECLARE_DELAYED_WORK(poll_work, poll_waiting);

/* Read-held while zeroing, so that one can wait for what is under way and hold up nobody. */
DEFINE_STATIC_SRCU(zeroing);

static void wipe_page(unsigned long pfn)
{
	clear_highpage(pfn_to_page(pfn));
	cond_resched();
}

/* With no mapping left, a page cannot be picked up again, so one look at each is enough. */
static bool buffer_is_idle(struct gpumap_buffer *buf)
{
	while (buf->idle_pages < buf->range.pages &&
	       gpumap_page_is_idle(buf->range.pfn + buf->idle_pages))
		buf->idle_pages++;
	return buf->idle_pages == buf->range.pages;
}

static void zero_and_destroy(struct gpumap_buffer *buf)
{
	unsigned long i;

	trace_gpumap_zero(buf);
	for (i = 0; i < buf->range.pages; i++)
		wipe_page(buf->range.pfn + i);
	gpumap_buffer_destroy(buf);
}

static void reclaim_idle(void)
{
	int section = srcu_read_lock(&zeroing);
	struct gpumap_buffer *buf, *next;
	LIST_HEAD(idle);

	mutex_lock(&gpumap.lock);
	list_for_each_entry_safe(buf, next, &waiting, reclaim_node) {
		if (!buffer_is_idle(buf))
			continue;
		list_move_tail(&buf->reclaim_node, &idle);
		gpumap.waiting_pages -= buf->range.pages;
		buf->state = GPUMAP_STATE_ZEROING;
	}
	if (!list_empty(&waiting))
		queue_delayed_work(poll_queue, &poll_work, POLL_INTERVAL);
	mutex_unlock(&gpumap.lock);

	list_for_each_entry_safe(buf, next, &idle, reclaim_node)
		zero_and_destroy(buf);
	srcu_read_unlock(&zeroing, section);
}

static void poll_waiting(struct work_struct *work)
{
	reclaim_idle();
}

/* Takes over a buffer that has no file, mapping or dma-buf left. */
void gpumap_reclaim_buffer(struct gpumap_buffer *buf)
{
	int section = srcu_read_lock(&zeroing);
	bool idle = buffer_is_idle(buf);

	mutex_lock(&gpumap.lock);
	buf->state = idle ? GPUMAP_STATE_ZEROING : GPUMAP_STATE_WAITING;
	if (!idle) {
		trace_gpumap_wait(buf);
		list_add_tail(&buf->reclaim_node, &waiting);
		gpumap.waiting_pages += buf->range.pages;
		queue_delayed_work(poll_queue, &poll_work, POLL_INTERVAL);
	}
	mutex_unlock(&gpumap.lock);

	if (idle)
		zero_and_destroy(buf);
	srcu_read_unlock(&zeroing, section);
}

/* On return, every buffer that everyone had let go of before the call is back in the pool. */
void gpumap_reclaim_sync(void)
{
	reclaim_idle();
	synchronize_srcu_expedited(&zeroing);
}

/*
 * Makes a new extent fit for use. A device-tree region is the same memory at
 * each load, so a driver may still hold pages that our last incarnation gave out.
 */
int gpumap_reclaim_extent(struct gpumap_range extent)
{
	unsigned long pfn = extent.pfn, end = extent.pfn + extent.pages;
	int err = 0;

	while (pfn < end && !err) {
		struct gpumap_range held = { .pfn = pfn };

		for (; pfn < end && !gpumap_page_is_idle(pfn); pfn++)
			held.pages++;
		if (held.pages)
			err = gpumap_buffer_adopt(held);
		else
			wipe_page(pfn++);
	}
	return err;
}

int gpumap_reclaim_init(void)
{
	poll_queue = alloc_workqueue(KBUILD_MODNAME, WQ_UNBOUND | WQ_FREEZABLE, 1);
	return poll_queue ? 0 : -ENOMEM;
}

/* Forgets the buffers that still wait, without zeroing what a driver may be using. */
void gpumap_reclaim_exit(void)
{
	struct gpumap_buffer *buf, *next;

	cancel_delayed_work_sync(&poll_work);
	destroy_workqueue(poll_queue);

	list_for_each_entry_safe(buf, next, &waiting, reclaim_node)
		gpumap_buffer_destroy(buf);
}
