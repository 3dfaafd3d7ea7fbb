# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154,SC2016
#
# The manual's commands. A block after "<!-- test: NAME -->" is run by the test that asks for NAME;
# one after "<!-- needs a Jetson -->" is not run. In a console block, commands start with "$ ".

# shellcheck source=selftests/lib/block.sh
. "$top/selftests/lib/block.sh"

every_command_is_run_or_marked() (
	cd "$top" || exit
	awk '/^```(sh|console)$/ && last !~ /^<!-- (test: [a-z]+|needs a Jetson) -->$/ {
			print FILENAME ":" FNR ": no test runs this"; bad = 1 }
		/^```/ { inside = !inside; plain = inside && !/^```(sh|console)$/ }
		plain && /^\$ / { print FILENAME ":" FNR ": a command in a plain block"; bad = 1 }
		{ last = $0 } END { exit bad }' "${GUIDES[@]}" || exit
	sed -n 's/^<!-- test: \(.*\) -->$/\1/p' "${GUIDES[@]}" | sort -u | while read -r name; do
		grep -qE "block $name\\b" "$here"/*.sh "$here"/../{python/extra,services/*.sh} ||
			{ echo "no test asks for $name" && exit 1; }
	done
)

links_lead_somewhere() (
	for page in "$top"/README.md "$top"/docs/*.md; do
		cd "$(dirname "$page")" || exit
		grep -oP '\]\(\K(?!https?:)[^)]+' "$page" | while IFS='#' read -r file anchor; do
			[ -e "${file:=$page}" ] || echo "$page: no $file"
			[ -z "$anchor" ] || sed -n 's/^#\+ //p' "$file" | tr 'A-Z ' a-z- | tr -dc 'a-z0-9_\n-' |
				grep -xe "$anchor" >/dev/null || echo "$page: no #$anchor in $file"
		done
	done | { ! grep .; }
)

# The check of `make lint` passes on the tree, and fails on a copy that breaks each of its rules.
the_layout_is_that_of_the_architecture_page() (
	cd "$top" && tools/lint-layers && mkdir "$tmp/tree" || exit
	cp -r uapi kmod trampoline userlib tools docs "$tmp/tree" && cd "$tmp/tree" || exit
	echo '#include "tools/cli/cli.h"' >>tools/runner/runner.c
	echo '#include "userlib/internal.h"' >>tools/agent/hooks.c
	echo 'void quit(void) { exit(1); }' >>tools/runner/ring.c
	mkdir tools/novel
	says 1 'tools/runner/ may not include tools/cli/cli.h' tools/lint-layers &&
		grep -F 'tools/agent/ may not include userlib/internal.h' "$tmp/said" &&
		grep -F 'only tools/cli/ may print' "$tmp/said" && grep -F 'does not list tools/novel/' "$tmp/said"
)

# In a folder that has the examples, as the reader's has.
follow() (
	cd "$(mktemp -d -p "$tmp")" && cp -r "$build"/examples/* . && cp "$top"/tools/examples/*.py . &&
		ln -s "$top/tools" "$top/kmod" . && bash -o pipefail -xc "$1"
)

commands_that_need_no_gpu() {
	follow "$(block anywhere)"
}

commands_that_need_a_gpu() {
	need_cuda_program "$build/examples/mandelbrot" && follow "$(block gpu)"
}

# On a busy machine, the program needs more than the manual's second to reach its first launch.
commands_for_a_service() {
	local prologue='trap "kill \$(jobs -p) || :" EXIT
		sleep() { for _ in {1..30}; do command sleep "$1" && gpumap run launchlat --pid $! -d 0.1 && break; done; }'

	need_cuda_program "$build/examples/mandelbrot" &&
		says 0 'block_time[iterate]' follow "$prologue; $(block service)"
}

commands_that_need_pytorch() {
	python3 -c 'import importlib.util as u; exit(not u.find_spec("torch"))' ||
		{ echo "needs PyTorch" && return 4; }
	follow "$(block pytorch)"
}

# Prints a script that saves the README's C, and builds and runs it as the README says.
readme_program() {
	echo "set -e; ln -s '$build' build; cat >frame.c <<'END'"
	block frame | tail -n +2
	echo END
	block compile
}

the_readmes_program_runs() {
	says 0 'and kernels use 0x' follow "$(readme_program)"
}

the_overlay_compiles() {
	need dtc && follow "$(block overlay); grep -a gpumap,pool gpumap.dtbo"
}

# What needs root is done in the guest.
the_module_builds_by_hand_and_loads_in_a_guest() {
	local kernel

	kernel=$("$top/selftests/vm/kernel" 6.1 "$(dpkg --print-architecture)") && mkdir "$tmp/hand" &&
		cp -r "$top"/{Kbuild,Makefile,kmod,uapi} "$tmp/hand" &&
		(cd "$tmp/hand" && MAKEFLAGS=CONFIG_DEBUG_INFO_BTF_MODULES= KDIR=$kernel/build \
			bash -c "$(block insmod | grep -v '^sudo ')") &&
		says 0 'of 256.0 MiB in use' "$top/selftests/vm/run" --kernel 6.1 --copy "$tmp/hand" \
			--copy "$build/bin" -- sh -c "PATH=\$PATH:\$PWD/bin; mkdir -p /etc/udev/rules.d; cd hand
			$(block load | grep -v '^make '); rmmod gpumap
			$(block insmod | grep -v '^make '; block buffers)"
}

commands() {
	gpumap --help | sed -n 's/^  \([a-z]\+\) .*/\1/p'
}

each_command_has_help_and_is_in_the_man_page() {
	local command word

	need groff && groff -man -ww -Tascii -P-cbou -rHY=0 "$top/tools/man/gpumap.1" >"$tmp/man" 2>"$tmp/warnings" &&
		! grep . "$tmp/warnings" && [ "$(commands | wc -l)" -ge 8 ] || return
	for command in $(commands); do
		says 0 "Usage: gpumap $command" gpumap help "$command" >/dev/null || return
		for word in "gpumap $command" $(grep -oP '^  (-., |    )\K--[a-z-]+' "$tmp/said"); do
			grep -qwe "$word" "$tmp/man" || { echo "gpumap.1 lacks $word" && return 1; }
		done
	done
}

# completes WORD... EXPECTED
completes() (
	# shellcheck source=tools/completion.bash
	. "$top/tools/completion.bash"
	COMP_WORDS=(gpumap "${@:1:$#-1}") COMP_CWORD=$(($# - 1)) COMPREPLY=()
	cd "$(mktemp -d -p "$tmp")" && touch kept.bpf.c kept.txt
	_gpumap gpumap "${COMP_WORDS[-1]}" "${COMP_WORDS[-2]}"
	echo "${COMP_WORDS[*]}: ${COMPREPLY[*]}"
	[ "${COMPREPLY[*]}" = "${!#}" ]
)

bash_completes_commands_options_and_probes() {
	completes doc doctor && completes run --inte --interval && completes run ke 'kept.bpf.c kerneltop' &&
		completes map up update && completes exec --backing p pool && completes run -o ke ''
}

tests manual -- every_command_is_run_or_marked links_lead_somewhere \
	the_layout_is_that_of_the_architecture_page commands_that_need_no_gpu the_overlay_compiles \
	each_command_has_help_and_is_in_the_man_page bash_completes_commands_options_and_probes
tests manual.standin with_standin -- the_readmes_program_runs
tests manual only_in_full -- the_module_builds_by_hand_and_loads_in_a_guest
tests manual with_gpu -- commands_that_need_a_gpu commands_for_a_service commands_that_need_pytorch \
	the_readmes_program_runs
