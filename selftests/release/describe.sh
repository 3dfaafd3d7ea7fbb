# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154,SC2016
#
# Each describe_PART prints what the build offers its users, one fact a line.

# probe then|now: the release's probe, built with its own headers or with today's.
probe() {
	echo "$build/kselftest/release/$release-$1.bpf.o"
}

describe_symbols() {
	readelf -d "$build/lib/libgpumap.so" | grep -o 'soname: .*' &&
		nm -D --defined-only "$build/lib/libgpumap.so" | awk '$2 != "A" { sub(/@@/, "@"); print $3 }'
}

# Constants, prototypes, and the layouts of the structs of the library, ioctls and shared memory.
describe_headers() (
	clang=("${CLANG:-clang}" -w -I"$build/include" -I"$tmp" -x c)
	cd "$build/include" && printf '#include <%s>\n' gpumap.h gpumap/*.h |
		grep -v /arch_ >"$tmp/includes" || exit
	# The constants of arch*.h and call.h tune their code.
	"${clang[@]}" -E -dD "$tmp/includes" | awk '
		$1 == "#" { wanted = $3 ~ /gpumap(\.h|\/)/ && $3 !~ /\/(arch[a-z_]*|call)\.h/ }
		wanted && $1 == "#define" && NF > 2 && $2 ~ /^[A-Z][A-Z_0-9]*$/ && $2 != "GPUMAP_API" {
			print ($3 ~ /^_IO/ ? "IOCTL(" : "VALUE(") $2 ");" }' >"$tmp/statements" &&
		"${clang[@]}" -fsyntax-only -Xclang -ast-dump=json "$tmp/includes" |
		jq -rf "$here/headers.jq" >>"$tmp/statements" &&
		"${clang[@]}" "$here/headers.in" -o "$tmp/headers" && "$tmp/headers"
)

describe_commands() {
	local command

	gpumap --version >/dev/null && echo --version
	for command in $(gpumap --help | sed -n 's/^  \([a-z]\+\) .*/\1/p'); do
		gpumap help "$command" | awk -F '  +' -v command="$command" '
			NR == 1 {
				for (count = split($0, words, " "); count > 3; count--)
					if (words[count] ~ /^[a-z]+$/)
						print command, words[count]
			}
			$2 ~ /^-/ {
				count = split($2, words, /,? /)
				value = words[count] ~ /^-/ ? "" : " VALUE"
				for (i = 1; i <= count; i++)
					if (words[i] ~ /^-/)
						print command, words[i] value
			}' || return
	done
	gpumap probes | awk '{ print "probe", $1 }' &&
		says 125 'the rows are: ' gpumap bench no-such-row | sed 's/.*are: //' | xargs -n 1 echo bench row
}

# Not the module's sources, nor the programs that only the command runs.
describe_paths() {
	env -u MAKEFLAGS -u MAKELEVEL make -s -C "$top" -o all -o library O="$build" \
		DESTDIR="$tmp/stage" PREFIX=/usr install install-dkms >&2 &&
		find "$tmp/stage" ! -type d -printf '/%P\n' |
		grep -vE '^/usr/(src/.*\.[ch]$|lib/gpumap/(bench|doctor)/)' | sed 's|^\(/usr/src/gpumap\)-[^/]*|\1-VERSION|'
}

# members NAME: the members of the JSON on standard input, and their types. Text may be null.
members() {
	jq -r --arg name "$1" '.type as $type | paths as $path | getpath($path) | select(type != "object") |
		"\($name): \($type // "")\($path | map(if type == "number" then "[]" else ".\(.)" end) | add)" +
		" is \(type | sub("null|string"; "text"))"'
}

describe_json() (
	probe=$(probe 'then')
	workload=$build/lib/gpumap/doctor/workload
	cd "$build/kselftest" || exit
	# What is missing shows in the comparison, whatever the statuses are.
	gpumap exec --cpu --json --block 2 "$probe" | jq 'del(.entries[]?.value)' | members exec
	{
		gpumap exec --cpu --json tools/stopped.bpf.o
		gpumap exec --cpu --json --grid 6 tools/members.bpf.o
	} | jq 'select(.type == "summary")' | members exec
	gpumap exec --cpu --trace "$tmp/trace" timeline >/dev/null && members trace <"$tmp/trace"
	for name in $(gpumap probes | cut -d ' ' -f 1); do
		gpumap exec --cpu --json "$name" | jq 'select(.type != "summary" and (.name // "")[:1] != "_") |
			.type += " \(.name // .map)"' | members "$name"
	done
	gpumap check --json "$probe" | members check
	gpumap kernels --json attach/add.ptx | members kernels
	gpumap doctor --json --full | tee "$tmp/doctor" | members doctor
	jq -r '"doctor: checks \(.checks[].name)"' "$tmp/doctor"

	# The stand-in for the driver runs no kernels.
	export LD_LIBRARY_PATH=$PWD/userlib/standin
	gpumap kernels --json -- "$workload" | members kernels
	gpumap run --json --pin -- userlib/pinned standin flags | members 'run --pin'
	GPUMAP_CACHE=$tmp gpumap run --json --interval 10ms "$probe" -- sh -c '"$0"; exec >"$1"
		map() { gpumap map --json --pid $PPID "$@"; }
		map list; map lookup shared 0; sleep 0.2' "$workload" "$tmp/live" |
		jq 'select(.type == "summary" or .name == "shared") | del(.problems[]?)' | members run
	members map <"$tmp/live"
)

# describe_results [OPTION]: those that both builds of the release's probe give.
describe_results() {
	local built

	for built in 'then' now; do
		gpumap exec --json --grid 3,2 --block 5,4,2 --threads 4 --set weight=7 "$@" \
			"$(probe $built)" | jq -r 'select(.type != "summary") |
			. as $record | paths(scalars) as $path | select($path[0] | IN("entries", "value", "text")) |
			"\(.type) \(.name // .map // "")\($path | map(".\(.)") | add) = \(getpath($path) | tojson)"' |
			sort -u >"$tmp/$built" || return
	done
	comm -12 "$tmp/then" "$tmp/now"
}

# The probe runs for hours, and so holds buffers to list.
describe_module() {
	"$top/selftests/vm/run" --timeout 120 --copy "$build/bin/gpumap" --copy "$(probe 'then')" -- sh -ec '
		insmod gpumap.ko
		find /dev/gpumap /sys/module/gpumap/parameters/* /sys/class/misc/gpumap/* -maxdepth 0 \
			! -type d ! -type l ! -name dev ! -name uevent
		./gpumap exec --cpu --backing pool --threads 4 --grid 1M --block 1K ./*.bpf.o >/dev/null 2>&1 &
		until ./gpumap buf --json list | grep holds; do kill -0 $! && sleep 0.1 || exit; done
		kill -KILL $!' >"$tmp/guest" && grep ^/ "$tmp/guest" && grep '^{' "$tmp/guest" | members buf
}

describe_bench() {
	gpumap bench --json count | members bench
}
