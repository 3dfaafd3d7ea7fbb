# SPDX-License-Identifier: MIT

TEST_GEN_PROGS := buffer register map arena model context share teardown faults

include ../suite.mk
include rig.mk
