// SPDX-License-Identifier: MIT
#include <stdlib.h>
#include <string.h>

#include "tallies.h"

/* Between settlements. An access adds at most 32, so no tally can overflow. */
#define LAPS 256

int tallies_add(struct tallies *tallies, char *code)
{
	int number = 0;

	while (number < tallies->count && strcmp(tallies->settles[number], code) != 0)
		number++;
	if (number == tallies->count && number < MOST_TALLIES)
		tallies->settles[tallies->count++] = code;
	else
		free(code);
	return number < MOST_TALLIES ? number : -1;
}

void tallies_free(struct tallies *tallies)
{
	while (tallies->count)
		free(tallies->settles[--tallies->count]);
}

char *tallies_start(const struct tallies *tallies)
{
	struct text text;
	FILE *out = text_open(&text);

	fprintf(out, "\t.reg .b32 %%gm_tally<%d>, %%gm_laps; mov.b32 %%gm_laps, 0;\n",
		tallies->count);
	for (int i = 0; i < tallies->count; i++)
		fprintf(out, "\tmov.b32 " TALLY ", 0;\n", i);
	return text_close(&text);
}

char *tallies_settle(const struct tallies *tallies)
{
	struct text text;
	FILE *out = text_open(&text);

	for (int i = 0; i < tallies->count; i++)
		fprintf(out,
			"\t{ mov.b32 %%gm_word, " TALLY "; mov.b32 " TALLY ", 0;\n"
			"\tsetp.eq.u32 %%gm_yes, %%gm_word, 0; @%%gm_yes bra $gm_settled;\n"
			"%s$gm_settled:\n\t}\n",
			i, i, tallies->settles[i]);
	return text_close(&text);
}

char *tallies_lap(const struct tallies *tallies)
{
	char *settle = tallies_settle(tallies);
	char *lap = xasprintf(
		"\n\t{ activemask.b32 %%gm_callers; add.u32 %%gm_laps, %%gm_laps, 1;\n"
		"\tand.b32 %%gm_word, %%gm_laps, %d; setp.ne.u32 %%gm_yes, %%gm_word, 0;\n"
		"\t@%%gm_yes bra $gm_lapped;\n%s$gm_lapped:\n\tbar.warp.sync %%gm_callers; }\n\t",
		LAPS - 1, settle);

	free(settle);
	return lap;
}
