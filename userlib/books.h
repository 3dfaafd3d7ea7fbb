/* SPDX-License-Identifier: MIT */
/*
 * The books are the destructor chain, the address trees and the arenas. Their lock is never held
 * across a driver call, so a small allocation does not wait for the GPU. It is taken after the
 * registry's.
 *
 * A mutex's two atomics would be most of an allocation's cost, and this lock has one. Its release is
 * a plain store, which can miss a waiter that is just arriving, so waiters sleep only briefly.
 */
#ifndef GPUMAP_BOOKS_H
#define GPUMAP_BOOKS_H

struct gpumap_books {
	int held;
	int waiters;
};

extern __attribute__((visibility("hidden"))) struct gpumap_books gpumap_books;

void gpumap_books_wait(void);
void gpumap_books_wake(void);

static inline void gpumap_books_lock(void)
{
	if (__atomic_exchange_n(&gpumap_books.held, 1, __ATOMIC_ACQUIRE))
		gpumap_books_wait();
}

static inline void gpumap_books_unlock(void)
{
	__atomic_store_n(&gpumap_books.held, 0, __ATOMIC_RELEASE);
	if (__atomic_load_n(&gpumap_books.waiters, __ATOMIC_RELAXED))
		gpumap_books_wake();
}

#endif
