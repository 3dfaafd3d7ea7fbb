# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154,SC2016
# Probes by name and from source, and what people read. On the CPU executor or the stand-in driver.

known() {
	gpumap exec --cpu --grid 3 "$@" "$here/known.bpf.c"
}

tables_and_histograms_are_sorted_aligned_and_in_units() {
	diff <(known) - <<-'END'
		spans: {start: 1, time: 1.5 us, sm: 7, label: "\<}
		spans: {start: 1001, time: 1.5 us, sm: 7, label: "\<}
		spans: {start: 2001, time: 1.5 us, sm: 7, label: "\<}

		uses:
		LABEL  CALLS   MOVED  SHARE     MEAN   USED  TIME    MEAN  KERNEL
		c\x1b      4   1 MiB  96.9%  256 KiB   0.0%  3 ms  750 us  gpumap_exec
		b\x1b      4  32 KiB   3.0%    8 KiB   0.8%  2 ms  500 us  gpumap_exec
		a\x1b      4   1 KiB   0.1%    256 B  25.0%  1 ms  250 us  gpumap_exec

		sizes:
		[512 B, 1 KiB)                1 |@@@@@@@@@@@@@@@@@@@@                    |
		[1 KiB, 2 KiB)                0 |                                        |
		[2 KiB, 4 KiB)                0 |                                        |
		[4 KiB, 8 KiB)                2 |@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@@|
	END
}

top_cuts_a_table_and_says_so() {
	says 0 'and 2 more' known --top 1 && grep ^c "$tmp/said" && ! grep ^b "$tmp/said"
}

a_full_hash_is_reported() {
	says 0 'has all the 8 entries' known --grid 9 && says 0 uses: known && ! grep 'has all' "$tmp/said"
}

json_has_plain_numbers_and_scratch_maps() {
	known --json --top 1 | jq -se '(map(select(.name == "uses").entries[].value.moved) | add) == 1082368
		and any(.name == "_scratch")'
}

a_trace_puts_overlapping_events_in_slots() {
	known --trace "$tmp/trace" -o "$tmp/maps" && ! grep spans "$tmp/maps" && jq -e '.traceEvents |
		(map(select(.name == "process_name").args.name) == ["SM 7"]) and (map(select(.ph == "X")) |
		map([.ts, .dur, .args.label]) == [[0.001, 1.5, "\"\\<"], [1.001, 1.5, "\"\\<"], [2.001, 1.5, "\"\\<"]]
		and .[0].tid != .[1].tid and .[0].tid == .[2].tid)' "$tmp/trace"
}

a_trace_becomes_a_picture_whatever_its_names() {
	known --trace "$tmp/trace" && sed 's/"name":"spans"/"name":"f<a\&b>"/' "$tmp/trace" >"$tmp/named" &&
		"$top/tools/trace2svg.py" "$tmp/named" | python3 -c '
import sys, xml.etree.ElementTree as xml
svg = xml.parse(sys.stdin).getroot()
assert "f<a&b>" in svg.itertext()
assert len(svg.findall(".//*[@class=\"blocks\"]/{*}rect")) == 3' &&
		says 1 'not a trace' "$top/tools/trace2svg.py" "$here/known.bpf.c"
}

each_ready_made_probe_compiles_to_what_is_installed() {
	local probe probes

	probes=$(gpumap probes | cut -d ' ' -f 1)
	[ "$(xargs <<<"$probes")" = 'banks blockhist coalesce flame hostcalls kerneltop launchlat nans ranges smload timeline' ] || return
	for probe in $probes; do
		gpumap probes "$probe" | sed 's/$/\r/' >"$tmp/-my \$probe.bpf.c" &&
			(cd "$tmp" && gpumap check --json -- '-my $probe.bpf.c') | jq -e .maps >"$tmp/maps" &&
			gpumap check --json "$probe" | jq -e .maps | diff "$tmp/maps" - || return
	done
}

# If ptxas has kept the clock's reading at entry, the code changes when that is made a constant.
a_blocks_start_time_survives_ptxas() {
	local probe sm

	need nvcc && need_cuda_program "$build/examples/mandelbrot" || return
	for probe in blockhist smload; do
		for sm in sm_87 sm_90; do
			gpumap ptx --arch $sm -k mirror $probe "$build/examples/mandelbrot" >"$tmp/real.ptx" &&
				sed '/gpumap: program 0/,/gpumap: program 1/s/%globaltimer/0/' "$tmp/real.ptx" >"$tmp/none.ptx" &&
				ptxas -arch $sm "$tmp/real.ptx" -o "$tmp/real" && ptxas -arch $sm "$tmp/none.ptx" -o "$tmp/none" &&
				! cmp <(readelf -x .text._Z6mirrorPiPKi "$tmp/real" 2>/dev/null) \
					<(readelf -x .text._Z6mirrorPiPKi "$tmp/none" 2>/dev/null) || return
		done
	done
}

mistakes_are_named() {
	echo 'int broken(' >"$tmp/broken.bpf.c"
	says 125 'see `gpumap probes`' gpumap run kerneltpo -- true &&
		says 125 'no ready-made probe' gpumap probes ../probes/kerneltop &&
		says 125 'broken.bpf.c:1:' gpumap check "$tmp/broken.bpf.c" &&
		says 125 'cannot read missing.bpf.c' gpumap check missing.bpf.c &&
		CLANG=no-such-clang says 125 'install clang' gpumap check "$tmp/broken.bpf.c" &&
		says 125 'gpu_time_t' gpumap exec --cpu --trace "$tmp/never" blockhist && [ ! -e "$tmp/never" ] &&
		says 125 'cannot write /dev/full' gpumap exec --cpu --trace /dev/full timeline &&
		says 125 'expected a time' gpumap run --duration soon blockhist -- true &&
		says 125 'expected a time' gpumap run --interval 0 blockhist -- true &&
		says 125 'expected a time' gpumap run --interval nan blockhist -- true
}

progress_shows_on_a_terminal_only() {
	printf '#!/bin/sh\nsleep 1.2; exec %s "$@"\n' "${CLANG:-clang}" >"$tmp/slow" && chmod +x "$tmp/slow" &&
		need script || return
	cd "$here" && CLANG=$tmp/slow says 0 'compiling known.bpf.c: 1 s' script -qec 'gpumap check known.bpf.c' /dev/null &&
		CLANG=$tmp/slow gpumap check known.bpf.c &>"$tmp/said" && ! grep compiling "$tmp/said"
}

# Runs a shell script after a program that has made a context.
after_a_context() {
	gpumap run --json -o "$tmp/json" "${@:2}" blockhist -- sh -c "\"\$0\"; $1" "$build/lib/gpumap/doctor/workload"
}

interval_prints_maps_while_the_program_runs() {
	after_a_context "for i in \$(seq 100); do [ \$(wc -l <'$tmp/json') -lt 3 ] || exit 0; sleep 0.1; done; exit 1" \
		--interval 100ms && jq -se 'map(select(.type == "map").elapsed_ns) |
			length > 3 and .[-1] == null and .[0] >= 1e8 and .[2] > .[1] and .[1] > .[0]' "$tmp/json"
}

duration_ends_the_program_and_keeps_its_own_status() {
	SECONDS=0
	after_a_context 'exec sleep 30' --duration 1 && grep '"name":"block_time"' "$tmp/json" &&
		says 7 '' after_a_context 'trap "exit 7" TERM; while sleep 0.1; do :; done' --duration 1s &&
		[ $SECONDS -ge 2 ] && [ $SECONDS -lt 20 ]
}

duration_kills_a_program_that_will_not_end() {
	SECONDS=0
	after_a_context 'trap "" TERM; exec sleep 60' --duration 1000ms && [ $SECONDS -ge 5 ] && [ $SECONDS -lt 40 ]
}

# probed PATTERN OPTION...: a digit for each launch that matches, which is 1 if its table was filled.
probed() {
	rm -f "$tmp/launches"
	STANDIN_TRACE=$tmp/launches gpumap run "${@:2}" -- "$build/lib/gpumap/doctor/workload" >&2
	awk "/^($1) /"' { printf "%d", $4 !~ /=(0|none)$/ }' "$tmp/launches"
}

skip_and_count_choose_launches() {
	[ "$(probed 'even|uneven' blockhist --skip 0)" = 1111111111 ] &&
		[ "$(probed 'even|uneven' blockhist --skip 3 --count 2)" = 0001100000 ] &&
		[ "$(probed 'even|uneven' blockhist --count 1)" = 1000000000 ] &&
		[ "$(probed even blockhist -k even --skip 3)" = 00011 ] &&
		[ "$(probed __gpumap_before_launch launchlat --skip 2 --count 3)" = 111 ] &&
		says 0 'left out every launch' probed even blockhist --skip 99
}

skip_and_count_are_exact_on_a_gpu() {
	need_cuda_program "$build/examples/mandelbrot" &&
		gpumap run --json smload -k iterate --skip 3 --count 4 -- "$build/examples/mandelbrot" | jq -se '
			(map(select(.name == "sms").entries[].value.blocks) | add) == 4 * 1024 and
			map(select(.name == "kernels").entries[].value.launches) == [4]'
}

a_slow_load_shows_progress() {
	need script && cc -shared -fPIC -o "$tmp/slow.so" -x c - <<-'END' || return
		#define _GNU_SOURCE
		#include <errno.h>
		#include <string.h>
		#include <unistd.h>
		/* Stands for a slow compiler: the stand-in driver searches each module's text first. */
		char *strstr(const char *text, const char *word)
		{
			static int slept;
			size_t length = strlen(word);

			if (!strcmp(word, ".version") && !strcmp(program_invocation_short_name, "workload") && !slept++)
				sleep(2);
			for (; strncmp(text, word, length); text++)
				if (!*text)
					return NULL;
			return (char *)text;
		}
	END
	says 1 'compiling a patched module: 1 s' script -qec \
		"gpumap run blockhist -- env LD_PRELOAD='$tmp/slow.so' '$build/lib/gpumap/doctor/workload'" /dev/null
}

tests output -- tables_and_histograms_are_sorted_aligned_and_in_units top_cuts_a_table_and_says_so \
	a_full_hash_is_reported json_has_plain_numbers_and_scratch_maps \
	a_trace_puts_overlapping_events_in_slots a_trace_becomes_a_picture_whatever_its_names \
	each_ready_made_probe_compiles_to_what_is_installed mistakes_are_named \
	a_blocks_start_time_survives_ptxas progress_shows_on_a_terminal_only
tests output with_standin -- interval_prints_maps_while_the_program_runs \
	duration_ends_the_program_and_keeps_its_own_status duration_kills_a_program_that_will_not_end \
	skip_and_count_choose_launches a_slow_load_shows_progress
tests output with_gpu -- skip_and_count_are_exact_on_a_gpu
