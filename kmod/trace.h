/* SPDX-License-Identifier: GPL-2.0 */
/* A buffer's events are alloc, wait if a driver still holds it, zero, and free. */
#undef TRACE_SYSTEM
#define TRACE_SYSTEM gpumap

#if !defined(GPUMAP_TRACE_H) || defined(TRACE_HEADER_MULTI_READ)
#define GPUMAP_TRACE_H

#include <linux/tracepoint.h>

#include "gpumap.h"

/* clang-format off */
DECLARE_EVENT_CLASS(gpumap_buffer,
		    TP_PROTO(const struct gpumap_buffer *buf),
		    TP_ARGS(buf),
		    TP_STRUCT__entry(__field(u64, size)
				     __field(u64, offset)
				     __field(u32, id)
				     __field(u32, uid)
				     __array(char, label, GPUMAP_LABEL_SIZE)),
		    TP_fast_assign(__entry->size = gpumap_bytes(buf->range.pages);
				   __entry->offset = gpumap_bytes(buf->pgoff);
				   __entry->id = buf->id;
				   __entry->uid = __kuid_val(buf->uid);
				   memcpy(__entry->label, buf->label, GPUMAP_LABEL_SIZE);),
		    TP_printk("id=%u size=%llu offset=%#llx uid=%u label=%s", __entry->id,
			      __entry->size, __entry->offset, __entry->uid, __entry->label));

DEFINE_EVENT(gpumap_buffer, gpumap_alloc, TP_PROTO(const struct gpumap_buffer *buf), TP_ARGS(buf));
DEFINE_EVENT(gpumap_buffer, gpumap_wait, TP_PROTO(const struct gpumap_buffer *buf), TP_ARGS(buf));
DEFINE_EVENT(gpumap_buffer, gpumap_zero, TP_PROTO(const struct gpumap_buffer *buf), TP_ARGS(buf));
DEFINE_EVENT(gpumap_buffer, gpumap_free, TP_PROTO(const struct gpumap_buffer *buf), TP_ARGS(buf));

TRACE_EVENT(gpumap_alloc_failed,
	    TP_PROTO(u64 size, u64 align, int err),
	    TP_ARGS(size, align, err),
	    TP_STRUCT__entry(__field(u64, size)
			     __field(u64, align)
			     __field(int, err)),
	    TP_fast_assign(__entry->size = size;
			   __entry->align = align;
			   __entry->err = err;),
	    TP_printk("size=%llu align=%llu err=%d", __entry->size, __entry->align, __entry->err));
/* clang-format on */

#endif

#undef TRACE_INCLUDE_PATH
#define TRACE_INCLUDE_PATH .
#define TRACE_INCLUDE_FILE trace
#include <trace/define_trace.h>
