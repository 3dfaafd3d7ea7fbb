// SPDX-License-Identifier: MIT
/* Programs up to the stated limits are taken, and those past them are refused. */
#include "kselftest_harness.h"

#include "branchy.h"

static int build(const struct function *function)
{
	struct object obj;
	struct batch batch;
	int err;

	batch_init(&batch, function, 1, 1);
	err = batch_build(&batch, &obj);
	object_close(&obj);
	batch_free(&batch);
	return err;
}

TEST(a_program_that_is_all_branches_is_taken_up_to_the_limit)
{
	struct function function = branchy(MAX_PROGRAM_INSNS - 100);

	EXPECT_EQ(0, build(&function)) TH_LOG("%s", failure());
	function = branchy(MAX_PROGRAM_INSNS + 100);
	ASSERT_EQ(-1, build(&function));
	EXPECT_NE(NULL, strstr(failure(), "more than 65536 instructions"));
}

/* Each of seven functions calls the next a hundred times. */
TEST(calls_that_multiply_are_refused)
{
	struct function function = { 0 };

	for (int depth = 0; depth < 7; depth++) {
		for (int call = 0; depth < 6 && call < 100; call++)
			*vec_push(function.insns) =
				INSN(OP_CALL, 0, BPF_PSEUDO_CALL, 0, 100 - call);
		*vec_push(function.insns) = INSN(OP_EXIT, 0, 0, 0, 0);
	}
	ASSERT_EQ(-1, build(&function));
	EXPECT_NE(NULL, strstr(failure(), "once its calls are inlined"));
}

TEST(the_stack_starts_as_zeroes)
{
	struct function function = { 0 };
	struct batch batch;

	*vec_push(function.insns) = INSN(BPF_LDX | BPF_MEM | BPF_DW, 0, 10, -512, 0);
	*vec_push(function.insns) = INSN(BPF_ALU64 | BPF_ADD, 0, 0, 0, 1);
	*vec_push(function.insns) = INSN(BPF_STX | BPF_MEM | BPF_DW, 10, 0, -512, 0);
	*vec_push(function.insns) = INSN(OP_EXIT, 0, 0, 0, 0);
	batch_init(&batch, &function, 1, 2);
	ASSERT_EQ(0, batch_run(&batch, false));
	EXPECT_EQ(1, *batch_result(&batch, 0, 1));
}

TEST_HARNESS_MAIN
