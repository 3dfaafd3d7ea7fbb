# SPDX-License-Identifier: MIT
TEST_GEN_FILES := fragment

HELPERS := guest.c buffer.c memory.c

# Static, since a guest of another architecture has no libraries.
LDFLAGS += -static

include ../suite.mk

$(TEST_GEN_PROGS) $(TEST_GEN_FILES): $(HELPERS)
