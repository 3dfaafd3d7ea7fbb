// SPDX-License-Identifier: MIT
/* Allocation and pointer queries against a plain list, over seeded operations. */
#include "userlib/tree.h"

#include "fixture.h"

#define OPERATIONS 1000000
#define SLOTS 128
#define SEED 0x6770756d6170

enum source {
	FIRST_ARENA,
	SECOND_ARENA,
	DEVICE,
	BUFFER
};

static struct item {
	uintptr_t base; /* 0 for an empty slot */
	size_t size;
	struct gpumap_buf *buf;
	enum source source;
	uint8_t mark;
} items[SLOTS];

static struct gpumap_arena *arenas[2];
static enum gpumap_backing host_kind;
static uint64_t seed = SEED;

static uint64_t below(uint64_t limit)
{
	return rig_random(&seed) % limit;
}

static struct item *overlapping(uintptr_t start, size_t size)
{
	for (struct item *item = items; item < items + SLOTS; item++)
		if (item->base && start < item->base + item->size && item->base < start + size)
			return item;
	return NULL;
}

/* Each of these returns what went wrong, or NULL. */
static const char *allocate(struct item *slot)
{
	struct item item = { .size = below(2ULL << below(18)) + 1, .mark = below(256) };
	struct gpumap_alloc_opts opts = { .sz = sizeof(opts) };
	void *ptr;

	item.source = below(200) ? below(2) : DEVICE + below(2);
	if (item.source == BUFFER) {
		if (gpumap_buf_alloc(item.size, NULL, &item.buf))
			return gpumap_last_error();
		ptr = gpumap_buf_ptr(item.buf);
		item.size = gpumap_buf_size(item.buf);
	} else {
		opts.flags = item.source == DEVICE ? GPUMAP_ALLOC_DEVICE : 0;
		opts.arena = item.source == DEVICE ? NULL : arenas[item.source];
		opts.align = opts.arena && !below(4) ? 1ULL << below(18) : 0;
		if (gpumap_alloc(item.size, &opts, &ptr))
			return gpumap_last_error();
	}
	item.base = (uintptr_t)ptr;
	if (item.base % 256 || (opts.align && item.base % opts.align))
		return "misaligned";
	if (overlapping(item.base, item.size))
		return "overlaps a live allocation";
	((uint8_t *)ptr)[0] = ((uint8_t *)ptr)[item.size - 1] = item.mark;
	*slot = item;
	return NULL;
}

static const char *release(struct item *item)
{
	uint8_t *ptr = (uint8_t *)item->base;

	if (ptr[0] != item->mark || ptr[item->size - 1] != item->mark)
		return "its bytes changed";
	if (item->buf ? gpumap_buf_free(item->buf) : gpumap_free(ptr))
		return gpumap_last_error();
	item->base = 0;
	return NULL;
}

/* At or around an allocation's ends, or anywhere in one that may be long gone. */
static uintptr_t some_address(void)
{
	static uintptr_t old[16];
	const struct item *item = &items[below(SLOTS)];
	uintptr_t choices[] = { item->base - 1,
				item->base,
				item->base + item->size - 1,
				item->base + item->size,
				item->base + below(item->size + 1),
				old[below(16)] };

	old[below(16)] = choices[1 + 3 * below(2)];
	return choices[below(ARRAY_SIZE(choices))];
}

static const char *query(uintptr_t address)
{
	struct gpumap_ptr_info info = { .sz = sizeof(info) };
	const struct item *item = overlapping(address, 1);
	int err = gpumap_query((void *)address, &info);
	bool registered;

	if (!item)
		return err == -ENOENT ? NULL : "a query found what is not there";
	if (err || (uintptr_t)info.base != item->base || info.size != item->size)
		return "a query gave the wrong extent";
	if (info.kind != (item->source == DEVICE ? GPUMAP_BACKING_DEVICE : host_kind))
		return "a query gave the wrong kind";
	registered = item->source == FIRST_ARENA || item->source == DEVICE;
	if ((uintptr_t)info.device_ptr != (registered ? address : 0) ||
	    info.device != registered - 1)
		return "a query gave the wrong device or device pointer";
	return NULL;
}

static const char *free_wrongly(uintptr_t address)
{
	const struct item *item = overlapping(address, 1);

	if (!address || (item && item->base == address && !item->buf))
		return NULL;
	return gpumap_free((void *)address) == -EINVAL ? NULL : "a bad free was not refused";
}

static const char *trim_and_count(enum source source)
{
	struct gpumap_arena_stats stats = { .sz = sizeof(stats) };
	uint64_t used = 0, count = 0;

	if (gpumap_arena_trim(arenas[source], 0) || gpumap_arena_get_stats(arenas[source], &stats))
		return gpumap_last_error();
	for (const struct item *item = items; item < items + SLOTS; item++) {
		if (item->base && item->source == source) {
			used += item->size;
			count++;
		}
	}
	if (stats.used != used || stats.allocations != count)
		return "the statistics are wrong";
	return stats.buffers <= count && stats.reserved >= used ? NULL : "an idle buffer was kept";
}

static const char *step(void)
{
	struct item *item = &items[below(SLOTS)];
	uint64_t dice = below(1000);

	if (dice < 600)
		return item->base ? release(item) : allocate(item);
	if (dice < 950)
		return query(some_address());
	return dice < 999 ? free_wrongly(some_address()) : trim_and_count(below(2));
}

RIG_FIXTURE(model);
RIG_VARIANT(model, standin, RIG_STANDIN);

TEST_F_TIMEOUT(model, a_million_operations_agree_with_a_list, 240)
{
	struct gpumap_arena_opts opts = { sizeof(opts), .step = 256 * KIB,
					  .flags = GPUMAP_ARENA_HOST_ONLY };
	const char *complaint;

	host_kind = rig_has_pool() ? GPUMAP_BACKING_POOL : GPUMAP_BACKING_MEMFD;
	ASSERT_OK(gpumap_arena_default(&arenas[FIRST_ARENA]));
	ASSERT_OK(gpumap_arena_create(&opts, &arenas[SECOND_ARENA]));
	for (int i = 0; i < OPERATIONS; i++) {
		complaint = step();
		ASSERT_EQ(NULL, complaint) TH_LOG("operation %d: %s", i, complaint);
	}
	for (struct item *item = items; item < items + SLOTS; item++)
		ASSERT_EQ(NULL, item->base ? release(item) : NULL);
	EXPECT_EQ(NULL, trim_and_count(FIRST_ARENA));
	EXPECT_EQ(NULL, trim_and_count(SECOND_ARENA));
}

/* The steps that finding @range takes. */
static int depth_of(const struct gpumap_range *node, const struct gpumap_range *range)
{
	int depth = 1;

	for (; node && node != range; depth++)
		node = node->child[range->start > node->start];
	return node ? depth : -1;
}

/* Addresses that come in order would turn an unbalanced tree into a list. */
TEST(queries_take_logarithmic_steps)
{
	static struct gpumap_range ranges[1 << 14];
	struct gpumap_range *root = NULL;

	for (size_t i = 0; i < ARRAY_SIZE(ranges); i++) {
		ranges[i] = (struct gpumap_range){ .start = 16 * i, .size = 8 };
		gpumap_tree_insert(&root, &ranges[i]);
	}
	for (int i = 0; i < 100000; i++) {
		struct gpumap_range *range = &ranges[below(ARRAY_SIZE(ranges))];

		gpumap_tree_remove(&root, range);
		ASSERT_EQ(NULL, gpumap_tree_find(root, range->start, 16));
		gpumap_tree_insert(&root, range);
	}
	for (size_t i = 0; i < ARRAY_SIZE(ranges); i++) {
		ASSERT_GT(depth_of(root, &ranges[i]), 0);
		ASSERT_LE(depth_of(root, &ranges[i]), 20); /* 1.44 log2 n */
	}
}

TEST_HARNESS_MAIN
