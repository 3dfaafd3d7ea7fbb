// SPDX-License-Identifier: MIT
#include "vivid.h"

#define VIVID_CID_TEST_PATTERN 0x00f0f000
#define VIVID_CID_OSD_TEXT_MODE 0x00f0f001
#define OSD_TEXT_NONE 2

static int set_control(int camera, uint32_t id, int value)
{
	return call(camera, VIDIOC_S_CTRL, &(struct v4l2_control){ id, value });
}

/* Returns a camera that gives RGB frames with no text on them, and has FRAME_SLOTS empty slots. */
int camera_open(enum camera_kind kind, enum v4l2_memory memory)
{
	struct v4l2_requestbuffers slots = { .count = FRAME_SLOTS,
					     .type = V4L2_BUF_TYPE_VIDEO_CAPTURE,
					     .memory = memory };
	struct v4l2_format format = {
		.type = V4L2_BUF_TYPE_VIDEO_CAPTURE,
		.fmt.pix = { FRAME_WIDTH, FRAME_HEIGHT, V4L2_PIX_FMT_RGB24 },
	};
	int camera, err;

	if (access("/dev/video0", F_OK) &&
	    run("modprobe vivid n_devs=2 node_types=1,1 allocators=0,1"))
		return -ENODEV;
	camera = open(kind == CAMERA_BY_CPU ? "/dev/video0" : "/dev/video1", O_RDWR | O_CLOEXEC);
	if (camera < 0)
		return -errno;

	err = call(camera, VIDIOC_S_FMT, &format);
	if (!err && format.fmt.pix.sizeimage != FRAME_SIZE)
		err = -ERANGE;
	err = err ?: set_control(camera, VIVID_CID_OSD_TEXT_MODE, OSD_TEXT_NONE);
	err = err ?: call(camera, VIDIOC_REQBUFS, &slots);
	if (err)
		close(camera);
	return err ?: camera;
}

int camera_show(int camera, enum camera_pattern pattern)
{
	return set_control(camera, VIVID_CID_TEST_PATTERN, pattern);
}

int camera_queue(int camera, struct v4l2_buffer buffer)
{
	buffer.type = V4L2_BUF_TYPE_VIDEO_CAPTURE;
	buffer.length = FRAME_SIZE;
	return call(camera, VIDIOC_QBUF, &buffer);
}

int camera_stream(int camera, bool on)
{
	return call(camera, on ? VIDIOC_STREAMON : VIDIOC_STREAMOFF,
		    &(int){ V4L2_BUF_TYPE_VIDEO_CAPTURE });
}

bool frame_shows(const uint8_t *frame, enum camera_pattern pattern)
{
	for (size_t i = 0; i < FRAME_SIZE; i++)
		if (frame[i] != (i % 3 == pattern - PATTERN_RED ? 255 : 0))
			return false;
	return true;
}
