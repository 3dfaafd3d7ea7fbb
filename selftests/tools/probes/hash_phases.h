/* SPDX-License-Identifier: MIT */
/* What hash.bpf.c and its test share. */
enum {
	INSERT,
	ADD,
	DELETE,
	CHURN,
	CHURN_DELETE,
	WEAR,
	FILL,
	PHASES
};

#define ERRORS 32
#define PHASED_KEYS 32768
#define PHASED_KEY(thread) ((thread) % PHASED_KEYS * 4096)
#define DOOMED(key) ((key) % 3 == 0)
#define CHURN_KEYS 3000
#define WORN_ENTRIES 4096
