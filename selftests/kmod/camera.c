// SPDX-License-Identifier: MIT
/* A real driver captures frames straight into buffers, and every pixel is checked. */
#include "fixture.h"

#include <linux/dma-buf.h>

#include "vivid.h"

#define CANARY 0x5a

struct frame {
	int fd;
	int dmabuf;
	uint8_t *pixels;
};

static int sync_for(const struct frame *frame, uint64_t flags)
{
	return call(frame->dmabuf, DMA_BUF_IOCTL_SYNC, &(struct dma_buf_sync){ flags });
}

static int queue_frame(int camera, enum v4l2_memory memory, const struct frame *frames, int index)
{
	struct v4l2_buffer buffer = { .index = index, .memory = memory };

	if (memory == V4L2_MEMORY_DMABUF)
		buffer.m.fd = frames[index].dmabuf;
	else
		buffer.m.userptr = (uintptr_t)frames[index].pixels;
	return camera_queue(camera, buffer);
}

static void capture_colour(struct __test_metadata *_metadata, int camera, enum v4l2_memory memory,
			   const struct frame *frames, enum camera_pattern colour)
{
	ASSERT_EQ(0, camera_show(camera, colour));
	for (int i = 0; i < FRAME_SLOTS; i++) {
		ASSERT_EQ(0, queue_frame(camera, memory, frames, i));
	}
	ASSERT_EQ(0, camera_stream(camera, true));

	for (int i = 0; i < FRAME_SLOTS; i++) {
		struct v4l2_buffer done = { .type = V4L2_BUF_TYPE_VIDEO_CAPTURE, .memory = memory };

		ASSERT_EQ(0, call(camera, VIDIOC_DQBUF, &done));
		ASSERT_EQ(i, done.index);
		EXPECT_EQ(0, sync_for(&frames[i], DMA_BUF_SYNC_START | DMA_BUF_SYNC_READ));
		EXPECT_TRUE(frame_shows(frames[i].pixels, colour));
		EXPECT_EQ(CANARY, frames[i].pixels[FRAME_SIZE]);
		EXPECT_EQ(0, sync_for(&frames[i], DMA_BUF_SYNC_END | DMA_BUF_SYNC_READ));
	}
	ASSERT_EQ(0, camera_stream(camera, false));
}

static void capture(struct __test_metadata *_metadata, enum camera_kind kind,
		    enum v4l2_memory memory)
{
	int camera = camera_open(kind, memory);
	struct frame frames[FRAME_SLOTS];

	ASSERT_GE(camera, 0);
	for (int i = 0; i < FRAME_SLOTS; i++) {
		frames[i].fd = buffer_open();
		frames[i].pixels = buffer_map(frames[i].fd, FRAME_SIZE + 1);
		frames[i].dmabuf = buffer_export(frames[i].fd);
		ASSERT_GE(frames[i].dmabuf, 0);
		frames[i].pixels[FRAME_SIZE] = CANARY;
	}

	for (int colour = PATTERN_RED; colour <= PATTERN_BLUE; colour++)
		capture_colour(_metadata, camera, memory, frames, colour);

	for (int i = 0; i < FRAME_SLOTS; i++) {
		munmap(frames[i].pixels, FRAME_SIZE + 1);
		close(frames[i].dmabuf);
		close(frames[i].fd);
	}
	/* The driver still has all four: as pins that wait, or as dma-bufs that keep them live. */
	EXPECT_EQ(FRAME_SLOTS, read_number(STATS "buffers"));
	EXPECT_EQ(memory == V4L2_MEMORY_USERPTR ? pool_info().pool_used : 0,
		  pool_info().pool_waiting);
	close(camera);
	EXPECT_TRUE(pool_drains_to(0));
}

TEST_F(gpumap, vivid_captures_by_userptr)
{
	capture(_metadata, CAMERA_BY_CPU, V4L2_MEMORY_USERPTR);
}

TEST_F(gpumap, vivid_captures_by_dmabuf)
{
	capture(_metadata, CAMERA_BY_CPU, V4L2_MEMORY_DMABUF);
}

TEST_F(gpumap, vivid_captures_by_dmabuf_when_it_needs_contiguous_dma)
{
	capture(_metadata, CAMERA_BY_CONTIGUOUS_DMA, V4L2_MEMORY_DMABUF);
}

TEST_HARNESS_MAIN
