// SPDX-License-Identifier: MIT
/* The hash under contention: 2^20 threads of a GPU, and the same code in a few of the host's. */
#include <pthread.h>

#include "kselftest_harness.h"

#include "command.h"
#include "probes/hash_phases.h"
#include "trampoline/hash.h"

#define THREADS (1 << 20)

static int64_t results(const struct outcome *o, int phase, int err)
{
	return map_value(o, "results", phase * ERRORS + err);
}

TEST(phases_on_the_gpu_match_a_model)
{
	static int64_t sums[PHASED_KEYS];
	int64_t doomed = 0, at = 0;
	json_object *entries;
	struct outcome o;

	NEED_CUDA_PROGRAM("target");
	NEED_GPU();
	o = shell("gpumap run --json hash.bpf.o -- ./target step %d step %d step %d step %d",
		  INSERT, ADD, DELETE, ADD);
	ASSERT_STATUS(0, o);
	for (int thread = 0; thread < THREADS; thread++)
		sums[thread % PHASED_KEYS] += 2 * thread;
	entries = member(record(&o, "map", "phased"), "/entries");
	for (int i = 0; i < PHASED_KEYS; i++) {
		if (DOOMED(PHASED_KEY(i))) {
			doomed++;
			continue;
		}
		ASSERT_EQ(PHASED_KEY(i), number_at(entries, "/%ld/key", at));
		ASSERT_EQ(sums[i], number_at(entries, "/%ld/value", at++));
	}
	EXPECT_EQ(at, length_of(entries));
	EXPECT_EQ(PHASED_KEYS, results(&o, INSERT, 0));
	EXPECT_EQ(THREADS - PHASED_KEYS, results(&o, INSERT, EEXIST));
	EXPECT_EQ(doomed, results(&o, DELETE, 0));
	EXPECT_EQ(doomed * (THREADS / PHASED_KEYS - 1), results(&o, DELETE, ENOENT));
}

/* A key that was there twice would be listed once, and so upset the first sum. */
TEST(churn_on_the_gpu_loses_nothing_and_wears_nothing_out)
{
	struct outcome o;

	NEED_CUDA_PROGRAM("target");
	NEED_GPU();
	o = shell(
		"gpumap run --json hash.bpf.o -- ./target streams %d streams %d streams %d step %d",
		CHURN, WEAR, WEAR, FILL);
	ASSERT_STATUS(0, o);
	EXPECT_EQ(length_at(record(&o, "map", "churned"), "/entries"),
		  results(&o, CHURN, 0) - results(&o, CHURN_DELETE, 0));
	EXPECT_GT(results(&o, CHURN_DELETE, 0), 4 * CHURN_KEYS);
	EXPECT_EQ(4 * THREADS, results(&o, CHURN, 0) + results(&o, CHURN, EEXIST) +
				       results(&o, CHURN_DELETE, 0) +
				       results(&o, CHURN_DELETE, ENOENT));

	TH_LOG("%ld deletes under churn; %ld keys passed through %d entries",
	       results(&o, CHURN_DELETE, 0), results(&o, WEAR, 0), WORN_ENTRIES);
	EXPECT_GT(results(&o, WEAR, 0), 4 * WORN_ENTRIES);
	EXPECT_EQ(0, results(&o, WEAR, ENOENT));
	EXPECT_EQ(WORN_ENTRIES, results(&o, FILL, 0));
	EXPECT_EQ(THREADS - WORN_ENTRIES, results(&o, FILL, E2BIG));
	EXPECT_EQ(WORN_ENTRIES, length_at(record(&o, "map", "worn"), "/entries"));
}

#define WORKERS 4
#define KEYS 64

struct worker {
	const struct hash *hash;
	unsigned int seed;
	uint64_t model[KEYS / WORKERS]; /* of the keys that are its own; 0 if absent */
	long mistakes;
	pthread_t thread;
};

static void *work(void *arg)
{
	struct worker *w = arg;
	uint64_t first = w->seed * ARRAY_SIZE(w->model);

	for (uint64_t value = 1; value < 300000; value++) {
		unsigned int i = rand_r(&w->seed) % ARRAY_SIZE(w->model);
		uint64_t words[2] = { 1, first + i }, *found;
		struct hash_key key = { words[0], words };

		if (rand_r(&w->seed) % 3) {
			w->mistakes += !!hash_change(w->hash, key, &value,
						     w->model[i] ? GPUMAP_EXIST : GPUMAP_NOEXIST);
			w->model[i] = value;
		} else {
			w->mistakes +=
				hash_change(w->hash, key, NULL, 0) != (w->model[i] ? 0 : -ENOENT);
			w->model[i] = 0;
		}
		found = hash_lookup(w->hash, key);
		w->mistakes += (found ? *found : 0) != w->model[i];
	}
	return NULL;
}

TEST(host_threads_that_share_slots_each_match_their_model)
{
	static uint64_t memory[1024];
	struct hash hash = { (void *)memory, 16, 8, KEYS, 2 * KEYS, true };
	struct worker workers[WORKERS];
	uint64_t live = 0;

	ASSERT_LE(sizeof(*hash.header) + hash.slots * hash_slot_size(&hash), sizeof(memory));
	for (int i = 0; i < WORKERS; i++) {
		workers[i] = (struct worker){ .hash = &hash, .seed = i };
		ASSERT_EQ(0, pthread_create(&workers[i].thread, NULL, work, &workers[i]));
	}
	for (int i = 0; i < WORKERS; i++) {
		pthread_join(workers[i].thread, NULL);
		EXPECT_EQ(0, workers[i].mistakes);
		for (size_t k = 0; k < ARRAY_SIZE(workers[i].model); k++)
			live += !!workers[i].model[k];
	}
	EXPECT_EQ(live, hash.header->count);

	/* Emptied, it is as it was when new. */
	for (uint64_t words[2] = { 1, 0 }; words[1] < KEYS; words[1]++)
		hash_change(&hash, (struct hash_key){ words[0], words }, NULL, 0);
	for (uint32_t i = 0; i < hash.slots; i++)
		EXPECT_EQ(0, hash_slot(&hash, i)->tag | hash_slot(&hash, i)->home);
}

/* Four keys of 8 bytes share each tag, and here each four share their home with others too. */
TEST(a_lookup_to_add_finds_what_a_search_finds)
{
	static const uint64_t makes_one = 0xf1de83e19937733d;

	for (uint32_t key_size = 4; key_size <= 16; key_size *= 2) {
		uint64_t memory[1024] = { 0 };
		struct hash hash = { (void *)memory, key_size, 8, KEYS, 2 * KEYS, false };
		unsigned int seed = key_size;

		for (int turn = 0; turn < 16 * KEYS; turn++) {
			uint64_t words[2] = { rand_r(&seed) % KEYS * makes_one, rand_r(&seed) % 2 };
			struct hash_key key = { word_of(words, key_size, 0), words };

			ASSERT_EQ(hash_lookup(&hash, key), hash_lookup_to_add(&hash, key));
			hash_change(&hash, key, &(uint64_t){ 0 }, GPUMAP_NOEXIST);
		}
		EXPECT_EQ(KEYS, hash.header->count);
	}
}

#define WIDE 16
#define ROUNDS 3000

struct race {
	struct hash hash;
	pthread_barrier_t barrier;
	long mixed;
};

static void *overwrite(void *arg)
{
	struct race *race = arg;
	uint64_t value[WIDE], *found;

	for (int i = 0; i < WIDE; i++)
		value[i] = (uintptr_t)value;
	for (int round = 0; round < ROUNDS; round++) {
		for (int i = 0; i < 64; i++)
			hash_change(&race->hash, (struct hash_key){ 1, NULL }, value, GPUMAP_ANY);
		if (pthread_barrier_wait(&race->barrier)) {
			found = hash_lookup(&race->hash, (struct hash_key){ 1, NULL });
			race->mixed += !found || memcmp(found, found + 1, sizeof(value) - 8) != 0;
		}
		pthread_barrier_wait(&race->barrier);
	}
	return NULL;
}

TEST(of_updates_at_once_one_wins_whole)
{
	static uint64_t memory[1024];
	struct race race = { .hash = { (void *)memory, 4, 8 * WIDE, 1, 2, false } };
	pthread_t other;

	pthread_barrier_init(&race.barrier, NULL, 2);
	ASSERT_EQ(0, pthread_create(&other, NULL, overwrite, &race));
	overwrite(&race);
	pthread_join(other, NULL);
	EXPECT_EQ(0, race.mixed);
}

TEST_HARNESS_MAIN
