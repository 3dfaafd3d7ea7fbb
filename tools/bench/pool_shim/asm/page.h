/* SPDX-License-Identifier: MIT */
/* In user space the allocator always works on pages of 4 KiB. */
#ifndef POOL_SHIM_PAGE_H
#define POOL_SHIM_PAGE_H

#define PAGE_SHIFT 12

#endif
