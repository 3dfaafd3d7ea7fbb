/* SPDX-License-Identifier: MIT */
#ifndef SELFTESTS_URING_H
#define SELFTESTS_URING_H

/* Why io_uring's mapping cannot stand in for the module's here, or NULL. */
const char *uring_why_not(void);

#endif
