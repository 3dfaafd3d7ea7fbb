// SPDX-License-Identifier: MIT
/* The registry: several contexts, later ones, and those that end. */
#include "fixture.h"

#define SIZE (4 * KIB)

RIG_FIXTURE(contexts);
RIG_VARIANT(contexts, gpu, RIG_GPU);
RIG_VARIANT(contexts, standin, RIG_STANDIN);

static const struct gpumap_alloc_opts on_device = { sizeof(on_device),
						    .flags = GPUMAP_ALLOC_DEVICE };

static void *new_context(void)
{
	void *context = NULL;

	return gpumap_cuda_open() || rig.cuda.create(&context, 0, 0) ? NULL : context;
}

static void *current(void)
{
	void *context = NULL;

	gpumap_cuda.cuCtxGetCurrent(&context);
	return context;
}

/* Does a kernel of the current context reach the host's @ptr? */
static bool reaches(struct gpumap_module *module, void *ptr, uint8_t byte)
{
	struct gpumap_ptr_info info = { .sz = sizeof(info) };

	return !gpumap_query(ptr, &info) && !rig_fill(module, info.device_ptr, SIZE, byte) &&
	       rig_is_filled(ptr, SIZE, byte);
}

/* Asks the driver itself, for the library would mend what it found missing. */
static bool is_pinned(void *ptr)
{
	uint64_t address;

	return !gpumap_cuda.cuMemHostGetDevicePointer(&address, ptr, 0);
}

TEST_F(contexts, memory_and_modules_reach_a_context_made_later)
{
	void *one = new_context(), *two, *ptr, *functions[2], *variables[2];
	struct gpumap_module *module;
	uint64_t launches;
	size_t size;

	ASSERT_NE(NULL, one);
	ASSERT_OK(gpumap_module_add(rig_ptx, strlen(rig_ptx), &module));
	ASSERT_OK(gpumap_alloc(SIZE, NULL, &ptr));
	EXPECT_TRUE(reaches(module, ptr, 1));
	ASSERT_OK(gpumap_module_function(module, "fill", &functions[0]));
	ASSERT_OK(gpumap_module_variable(module, "launches", &variables[0], NULL));

	two = new_context();
	ASSERT_NE(NULL, two);
	EXPECT_TRUE(is_pinned(ptr));
	EXPECT_TRUE(reaches(module, ptr, 2));
	EXPECT_TRUE(reaches(module, ptr, 3));
	ASSERT_OK(gpumap_module_function(module, "fill", &functions[1]));
	ASSERT_OK(gpumap_module_variable(module, "launches", &variables[1], &size));
	EXPECT_NE(functions[0], functions[1]);
	EXPECT_NE(variables[0], variables[1]);
	EXPECT_GE(size, sizeof(launches));
	ASSERT_EQ(0, rig.cuda.download(&launches, (uintptr_t)variables[1], sizeof(launches)));
	EXPECT_EQ(rig.standin ? 0 : 2, launches);
	EXPECT_EQ(two, current());

	EXPECT_FAILS(ENOENT, "no kernel named nope", gpumap_module_function(module, "nope", &ptr));
	EXPECT_FAILS(ENOENT, "no variable", gpumap_module_variable(module, "nope", &ptr, NULL));
	EXPECT_EQ(0, gpumap_module_free(module));
	EXPECT_GT(0, gpumap_module_add("no PTX", 6, &module));
	EXPECT_TRUE(rig_said("cannot load a module"));
	EXPECT_EQ(two, current());
}

TEST_F(contexts, free_waits_for_a_context_that_did_not_register)
{
	struct gpumap_buf *buf, *view;
	struct gpumap_module *module;
	void *one = new_context(), *device_ptr;

	ASSERT_NE(NULL, one);
	ASSERT_OK(gpumap_module_add(rig_ptx, strlen(rig_ptx), &module));
	ASSERT_OK(gpumap_buf_alloc(SIZE, NULL, &buf));
	ASSERT_OK(gpumap_buf_import(gpumap_buf_fd(buf), &view));
	ASSERT_OK(gpumap_buf_register(buf));
	ASSERT_NE(NULL, new_context());
	ASSERT_OK(gpumap_buf_device_ptr(buf, &device_ptr));
	ASSERT_OK(rig_start_fill(module, device_ptr, SIZE, 8, 100));
	ASSERT_EQ(0, rig.cuda.set_current(one));
	ASSERT_OK(gpumap_buf_free(buf));
	EXPECT_TRUE(rig_is_filled(gpumap_buf_ptr(view), SIZE, 8));
}

TEST_F(contexts, destroyed_context_is_dropped_and_its_buffers_are_pinned_again)
{
	struct gpumap_ptr_info info = { .sz = sizeof(info) };
	void *one = new_context(), *two, *ptr, *device, *kept;
	struct gpumap_module *module;

	ASSERT_OK(gpumap_alloc(SIZE, &on_device, &kept));
	two = new_context();
	ASSERT_TRUE(one && two);
	ASSERT_OK(gpumap_module_add(rig_ptx, strlen(rig_ptx), &module));
	ASSERT_OK(gpumap_alloc(SIZE, NULL, &ptr));
	ASSERT_OK(gpumap_alloc(SIZE, &on_device, &device));
	ASSERT_EQ(0, rig.cuda.destroy(two));

	/* It may well get the same handle. */
	ASSERT_NE(NULL, new_context());
	EXPECT_FALSE(is_pinned(ptr));
	EXPECT_EQ(-ENOENT, gpumap_query(device, &info));
	EXPECT_EQ(0, gpumap_query(kept, &info));
	ASSERT_OK(gpumap_context_add());
	EXPECT_TRUE(is_pinned(ptr));
	EXPECT_TRUE(reaches(module, ptr, 4));
}

TEST_F(contexts, reset_primary_context_comes_back_and_harms_no_other)
{
	struct gpumap_ptr_info info = { .sz = sizeof(info) };
	void *other = new_context(), *primary, *ptr, *device, *kept;
	struct gpumap_module *module;

	ASSERT_NE(NULL, other);
	ASSERT_OK(gpumap_alloc(SIZE, &on_device, &kept));
	ASSERT_EQ(0, gpumap_cuda.cuDevicePrimaryCtxRetain(&primary, 0));
	ASSERT_EQ(0, rig.cuda.set_current(primary));
	ASSERT_OK(gpumap_module_add(rig_ptx, strlen(rig_ptx), &module));
	ASSERT_OK(gpumap_alloc(SIZE, NULL, &ptr));
	for (int round = 1; round <= 2; round++) {
		ASSERT_OK(gpumap_alloc(SIZE, &on_device, &device));
		ASSERT_EQ(0, rig.cuda.reset(0));
		EXPECT_EQ(-EINVAL, gpumap_free(device));
		EXPECT_EQ(0, gpumap_query(kept, &info));
		ASSERT_OK(gpumap_context_add());
		EXPECT_TRUE(reaches(module, ptr, round));
		/* The second time, the thread has no context. */
		ASSERT_EQ(0, rig.cuda.set_current(NULL));
	}
	EXPECT_EQ(0, gpumap_cuda.cuDevicePrimaryCtxRelease(0));
}

TEST_F(contexts, removed_context_hands_its_buffers_on)
{
	void *one = new_context(), *two, *ptr;
	struct gpumap_module *module;

	ASSERT_OK(gpumap_context_add());
	two = new_context();
	ASSERT_TRUE(one && two);
	ASSERT_OK(gpumap_module_add(rig_ptx, strlen(rig_ptx), &module));
	ASSERT_OK(gpumap_alloc(SIZE, NULL, &ptr));
	ASSERT_OK(gpumap_context_remove());
	ASSERT_EQ(0, rig.cuda.destroy(two));
	ASSERT_EQ(one, current());
	EXPECT_TRUE(is_pinned(ptr));
	EXPECT_TRUE(reaches(module, ptr, 5));
}

RIG_FIXTURE(devices);
RIG_VARIANT(devices, standin, RIG_STANDIN);

TEST_F(devices, query_names_the_device)
{
	struct gpumap_ptr_info info = { .sz = sizeof(info) };
	void *second, *host, *device;

	ASSERT_OK(gpumap_alloc(SIZE, NULL, &host));
	ASSERT_EQ(0, rig.cuda.create(&second, 0, 1));
	ASSERT_OK(gpumap_alloc(SIZE, &on_device, &device));
	ASSERT_OK(gpumap_query(host, &info));
	EXPECT_EQ(1, info.device);
	ASSERT_EQ(0, rig.cuda.set_current(NULL));
	ASSERT_OK(gpumap_query(host, &info));
	EXPECT_EQ(0, info.device);
	ASSERT_OK(gpumap_query(device, &info));
	EXPECT_EQ(1, info.device);
}

TEST_HARNESS_MAIN
