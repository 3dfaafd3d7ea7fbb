// SPDX-License-Identifier: MIT
/* Registering buffers with the driver. */
#include "selftests/vm/gpumap_test.h"

#include "fixture.h"

#define SIZE (64 * KIB)

RIG_FIXTURE(pin);
RIG_VARIANT(pin, gpu, RIG_GPU);
RIG_VARIANT(pin, gpu_uring, RIG_GPU | RIG_URING);
RIG_VARIANT(pin, standin, RIG_STANDIN);
RIG_VARIANT(pin, standin_uring, RIG_STANDIN | RIG_URING);

TEST_F(pin, writes_cross_in_both_directions_and_again_after_unregistering)
{
	struct gpumap_module *module;
	struct gpumap_buf *buf;
	static char copy[SIZE];
	void *device_ptr, *context;

	ASSERT_OK(gpumap_module_add(rig_ptx, strlen(rig_ptx), &module));
	ASSERT_OK(gpumap_buf_alloc(SIZE, NULL, &buf));
	EXPECT_EQ(!!(variant->flags & RIG_URING),
		  gpumap_buf_backing(buf) == GPUMAP_BACKING_FOREIGN);
	for (int round = 1; round <= 2; round++) {
		ASSERT_OK(gpumap_buf_register(buf));
		ASSERT_OK(gpumap_buf_register(buf));
		ASSERT_OK(gpumap_buf_device_ptr(buf, &device_ptr));
		ASSERT_OK(rig_fill(module, device_ptr, SIZE, round));
		EXPECT_TRUE(rig_is_filled(gpumap_buf_ptr(buf), SIZE, round));

		memset(gpumap_buf_ptr(buf), round + 10, SIZE);
		ASSERT_EQ(0, gpumap_cuda.cuDevicePrimaryCtxRetain(&context, 0));
		ASSERT_EQ(0, rig.cuda.set_current(context));
		EXPECT_EQ(0, rig.cuda.download(copy, (uintptr_t)device_ptr, SIZE));
		EXPECT_TRUE(rig_is_filled(copy, SIZE, round + 10));
		ASSERT_EQ(0, gpumap_cuda.cuDevicePrimaryCtxRelease(0));

		ASSERT_OK(gpumap_buf_unregister(buf));
		ASSERT_OK(gpumap_buf_unregister(buf));
		EXPECT_EQ(CUDA_NOT_REGISTERED,
			  gpumap_cuda.cuMemHostUnregister(gpumap_buf_ptr(buf)));
	}
}

TEST_F(pin, unregister_waits_for_a_running_kernel)
{
	struct gpumap_module *module;
	struct gpumap_buf *buf;
	void *device_ptr, *context = &context;

	ASSERT_OK(gpumap_module_add(rig_ptx, strlen(rig_ptx), &module));
	ASSERT_OK(gpumap_buf_alloc(SIZE, NULL, &buf));
	ASSERT_OK(gpumap_buf_device_ptr(buf, &device_ptr));
	ASSERT_OK(rig_start_fill(module, device_ptr, SIZE, 9, 100));
	ASSERT_OK(gpumap_buf_unregister(buf));
	EXPECT_TRUE(rig_is_filled(gpumap_buf_ptr(buf), SIZE, 9));

	/* All that was done in a context that the thread never had. */
	EXPECT_EQ(0, gpumap_cuda.cuCtxGetCurrent(&context));
	EXPECT_EQ(NULL, context);
}

RIG_FIXTURE(board);
RIG_VARIANT(board, standin, RIG_STANDIN);

TEST_F(board, no_gpu_is_said_and_leaves_a_usable_buffer)
{
	struct gpumap_buf *buf;
	void *ptr;

	rig.standin->devices = 0;
	ASSERT_OK(gpumap_buf_alloc(SIZE, NULL, &buf));
	EXPECT_FAILS(ENODEV, "no GPU", gpumap_buf_register(buf));
	EXPECT_FAILS(ENODEV, "no GPU", gpumap_alloc(1, NULL, &ptr));
	EXPECT_TRUE(rig_is_filled(gpumap_buf_ptr(buf), SIZE, 0));
}

TEST_F(board, unsupported_registration_gives_the_reason)
{
	struct gpumap_buf *buf;

	rig.standin->no_registration = 1;
	ASSERT_OK(gpumap_buf_alloc(SIZE, NULL, &buf));
	EXPECT_FAILS(EOPNOTSUPP, "sm_72", gpumap_buf_register(buf));
}

TEST_F(board, device_pointer_need_not_be_the_hosts)
{
	struct gpumap_ptr_info info = { .sz = sizeof(info) };
	struct gpumap_buf *buf;
	void *device_ptr;

	rig.standin->distinct_pointers = 1;
	ASSERT_OK(gpumap_buf_alloc(SIZE, NULL, &buf));
	ASSERT_OK(gpumap_buf_device_ptr(buf, &device_ptr));
	EXPECT_NE(gpumap_buf_ptr(buf), device_ptr);
	ASSERT_OK(gpumap_query((char *)gpumap_buf_ptr(buf) + 5, &info));
	EXPECT_EQ((char *)device_ptr + 5, info.device_ptr);
}

TEST_F(board, the_pool_is_pinned_in_each_drivers_way)
{
	struct gpumap_buf *buf;

	if (!rig_has_pool() || access(GPUMAP_TEST_DEVICE, W_OK))
		SKIP(return, "needs a guest with both modules");
	ASSERT_OK(gpumap_context_add());
	for (int method = 0; method < GPUMAP_TEST_PIN_METHODS; method++) {
		long before = rig.standin->pinned;

		rig.standin->pin_method = method;
		ASSERT_OK(gpumap_buf_alloc(2 * MIB, NULL, &buf));
		EXPECT_EQ(GPUMAP_BACKING_POOL, gpumap_buf_backing(buf));
		ASSERT_OK(gpumap_buf_register(buf));
		EXPECT_EQ(before + 1, rig.standin->pinned);
		ASSERT_OK(gpumap_buf_free(buf));
		EXPECT_EQ(before, rig.standin->pinned);
	}
}

TEST_HARNESS_MAIN
