/* SPDX-License-Identifier: MIT */
/* vivid, the kernel's virtual camera: a real V4L2 driver, to capture into our buffers. */
#ifndef SELFTESTS_KMOD_VIVID_H
#define SELFTESTS_KMOD_VIVID_H

#include <linux/videodev2.h>

#include "guest.h"

#define FRAME_WIDTH 640
#define FRAME_HEIGHT 360
#define FRAME_SIZE ((size_t)FRAME_WIDTH * FRAME_HEIGHT * 3)
#define FRAME_SLOTS 4

/* How the driver reaches a frame. The values are the numbers of the /dev/video nodes. */
enum camera_kind {
	CAMERA_BY_CPU,
	CAMERA_BY_CONTIGUOUS_DMA
};

/* Indices of vivid's "Test Pattern" menu. */
enum camera_pattern {
	PATTERN_RED = 7,
	PATTERN_GREEN,
	PATTERN_BLUE
};

int camera_open(enum camera_kind kind, enum v4l2_memory memory);
int camera_show(int camera, enum camera_pattern pattern);
int camera_queue(int camera, struct v4l2_buffer buffer);
int camera_stream(int camera, bool on);
bool frame_shows(const uint8_t *frame, enum camera_pattern pattern);

#endif
