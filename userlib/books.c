// SPDX-License-Identifier: MIT
/* The slow paths of the books' lock. */
#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "books.h"

#define SPINS 200
#define NAP_NS 200000

struct gpumap_books gpumap_books;

static int try_lock(void)
{
	return !__atomic_load_n(&gpumap_books.held, __ATOMIC_RELAXED) &&
	       !__atomic_exchange_n(&gpumap_books.held, 1, __ATOMIC_ACQUIRE);
}

void gpumap_books_wait(void)
{
	const struct timespec nap = { .tv_nsec = NAP_NS };

	for (int i = 0; i < SPINS; i++)
		if (try_lock())
			return;
	do {
		/* Set anew for each sleep, and cleared by the waker, so that one wake serves. */
		__atomic_store_n(&gpumap_books.waiters, 1, __ATOMIC_SEQ_CST);
		syscall(SYS_futex, &gpumap_books.held, FUTEX_WAIT_PRIVATE, 1, &nap, NULL, 0);
	} while (!try_lock());
	/* Others may sleep behind us. */
	__atomic_store_n(&gpumap_books.waiters, 1, __ATOMIC_RELAXED);
}

void gpumap_books_wake(void)
{
	if (__atomic_exchange_n(&gpumap_books.waiters, 0, __ATOMIC_RELAXED))
		syscall(SYS_futex, &gpumap_books.held, FUTEX_WAKE_PRIVATE, 1, NULL, NULL, 0);
}
