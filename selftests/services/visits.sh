# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154,SC2016
#
# Visits to `driver serve`, which launches only when it is asked to. On the stand-in no kernel runs,
# and its trace shows what was launched; on a GPU the probe's counts do.

suite=$build/kselftest/attach
# First arguments with which the stand-in's kernel never ends, and ends such a one.
endless=57005 releasing=4078
bracketed='__gpumap_before_launch add* '

# apart TEST: in a folder and a shell of its own, which takes its processes with it.
apart() (
	cd "$(mktemp -d -p "$tmp")" && ln -sf "$suite"/* "$build"/kselftest/services/* . || exit
	export STANDIN_TRACE=$PWD/trace GPUMAP_CACHE=$PWD/cache
	trap 'kill -KILL $(jobs -p) 2>/dev/null; tail -n 20 ./*.err' EXIT
	"$@" && ! grep -sE '^(waited|spoiled|unasked) ' trace
)

standing_in() {
	with_standin apart "$@"
}

# start CMD...: as the service.
start() {
	rm -f requests answers && mkfifo requests answers || return
	"$@" <requests >answers 2>service.err &
	service=$!
	exec 7>requests 8<answers
}

serving() {
	start gpumap standby -- ./driver "$@" serve && ask
}

# ask WORD...: the service does that. Sets launched to the stand-in's launches, with * for a table.
ask() {
	local before

	before=$(grep -sc '' trace)
	echo "$*" >&7 && read -rt 20 objects <&8 || return
	launched=$(tail -n +$((before + 1)) trace 2>/dev/null |
		sed -E '/^__gpumap_(coll|clock)/d; s/^(add) .* table=[1-9a-f].*/\1*/; s/ .*//' | tr '\n' ' ')
	echo "$*: $launched"
}

# launches EXPECTED WORD...
launches() {
	ask "${@:2}" && [ "$launched" = "$1" ]
}

# ends_with TEXT: the service's last line, once it has no more to do.
ends_with() {
	exec 7>&-
	wait "$service" && grep -x "$1" <&8
}

# knock PROBE OPTION...
knock() {
	: >visit.err
	gpumap run --json --metrics visit.prom --pid "$service" "$@" >visit.json 2>visit.err 7>&- 8<&- &
	runner=$!
}

told() {
	eventually grep -qF "$1" visit.err
}

visit() {
	knock "$@" && told 'gpumap: probing'
}

# leave [STATUS]
leave() {
	kill -INT "$runner"
	wait "$runner"
	[ $? = "${1:-0}" ]
}

is_complete() {
	grep -q '"complete":true.*"problems":\[\]' visit.json
}

# What the service holds: the stand-in's objects, descriptors, threads and shared mappings.
holdings() {
	ask >/dev/null && echo "$objects $(echo /proc/"$service"/{fd,task}/* | wc -w)" \
		"$(grep -c 'memfd:\|/dev/gpumap' "/proc/$service/maps")"
}

holds() {
	[ "$(holdings)" = "$1" ]
}

standby_becomes_the_program_and_does_no_more() {
	local bare

	says 3 '' gpumap standby -- sh -c 'echo $$ $(ls /proc/$$/task); exit 3' &&
		grep -xE '([0-9]+) \1' "$tmp/said" && says 127 'cannot run' gpumap standby -- ./none &&
		start ./driver context 0 data add.ptx launch 1 graph 1 serve && ask && bare=$objects &&
		ends_with 'checksum 0' && cut -d ' ' -f 1,4 trace >bare && rm trace &&
		serving context 0 data add.ptx launch 1 graph 1 && [ "$objects" = "$bare" ] &&
		! grep memfd: "/proc/$service/maps" && cut -d ' ' -f 1,4 trace | diff - bare
}

each_loaders_kernels_are_probed_and_let_go() {
	local loader before

	for loader in data ex file library library-file; do
		serving lookup context 0 "$loader" add.ptx launch 1 && before=$(holdings) &&
			visit hits.bpf.o && ! holds "$before" &&
			launches "$bracketed$bracketed$bracketed" launch 1 launch-ex 1 cooperative 1 &&
			leave && is_complete && eventually holds "$before" && launches 'add ' launch 1 &&
			visit launches.bpf.o &&
			launches '__gpumap_before_launch add __gpumap_after_launch ' launch 1 &&
			leave && is_complete && eventually holds "$before" && ends_with 'checksum 0' || return
	done
}

the_manuals_setting_does_the_same() {
	start env "$(block unit | sed -n "s|^Environment=\(.*\)/usr/|\1$build/|p")" sh -c \
		'env -i "LD_LIBRARY_PATH=$LD_LIBRARY_PATH" "STANDIN_TRACE=$STANDIN_TRACE" "$@"; exit' - \
		./driver context 0 data add.ptx launch 1 serve &&
		ask && visit hits.bpf.o && launches "$bracketed" launch 1 && leave
}

# The second worker starts during the visit, and the first ends in it.
workers_are_probed_too() {
	start gpumap standby -- sh -c 'for i in 1 2; do ./driver context 0 data add.ptx launch 1 "$@"; done; exit' \
		- serve exit && ask && visit hits.bpf.o && launches "$bracketed" launch 1 &&
		echo exit >&7 && eventually launches "$bracketed" launch 1 && exec 7>&- && wait "$runner" &&
		grep -q '"contexts":2' visit.json
}

a_duration_ends_the_visit_and_not_the_program() {
	serving context 0 data add.ptx launch 1 && knock hits.bpf.o -d 50ms && { wait "$runner" || :; } &&
		grep -q '"type":"summary"' visit.json && launches 'add ' launch 1
}

# Also before the probes are ready, and while threads launch.
a_killed_runner_leaves_nothing_behind() {
	local before pause probe

	serving context 0 data add.ptx threads 1 && before=$(holdings) || return
	for pause in 0.02 0.04 0.06 0.1 0.2; do
		for probe in hits.bpf.o launchlat; do
			knock "$probe" && echo threads 50 nap 20 threads 50 >&7 && sleep $pause &&
				kill -KILL "$runner" && ! wait "$runner" && read -rt 20 objects <&8 || return
		done
	done
	visit hits.bpf.o && launches "$bracketed" launch 1 && kill -KILL "$runner" &&
		eventually holds "$before" && launches 'add ' launch 1 && ends_with 'checksum 0'
}

# Were a launch to ask it anything, that would time out, and the launch would not be probed.
a_stopped_runner_holds_nothing_up() {
	serving context 0 data add.ptx launch 1 && visit hits.bpf.o && kill -STOP "$runner" &&
		launches "$bracketed" launch 1 && kill -CONT "$runner" && leave && is_complete
}

a_module_with_variables_is_not_copied() {
	local line

	for line in '.global .u32 total;' '.visible .const .align 4 .b8 total[1];' \
		'.global .attribute(.managed) .align 4 .u32 total;'; do
		sed "/^.address_size/a $line" add.ptx >variable.ptx &&
			serving context 0 data variable.ptx launch 1 && visit hits.bpf.o &&
			launches '__gpumap_before_launch add ' launch 1 && leave &&
			told "skipped add: a visit would split its module's variable \`total\`" &&
			ends_with 'checksum 0' || return
	done
}

a_copy_follows_the_originals_attributes() {
	serving context 0 data add.ptx shared 4096 launch 1 && visit hits.bpf.o &&
		launches "$bracketed" launch 1 && tail -n 1 trace | grep ' limit=1000 ' &&
		launches "$bracketed" shared 8192 launch 1 && tail -n 1 trace | grep ' limit=2000 '
}

eager_loading_gets_launch_probes_only() {
	CUDA_MODULE_LOADING=EAGER serving context 0 data add.ptx launch 1 && visit hits.bpf.o &&
		launches '__gpumap_before_launch add ' launch 1 && leave && told 'lazy loading'
}

graphs_stay_as_they_are_and_are_named() {
	serving context 0 data add.ptx stream launch 1 && visit hits.bpf.o &&
		launches "add add add add add $bracketed" graph 1 capture launch 1 end-capture launch 1 &&
		leave && told '2 launches of graphs were not probed' && grep -q '"complete":false' visit.json &&
		grep -x 'gpumap_launches_missed_total{probe="hits"} 2' visit.prom
}

modules_and_contexts_may_come_and_go() {
	serving retain data add.ptx launch 1 && visit hits.bpf.o &&
		ask unload data add.ptx && launches 'add ' launch 1 && eventually launches "$bracketed" launch 1 &&
		ask release context 1 library add.ptx && eventually launches "$bracketed" launch 1 &&
		ask destroy retain green data add.ptx && eventually launches "$bracketed" launch 1 &&
		ask end-green && eventually launches "$bracketed" launch 1 &&
		leave && told 'launches were not probed' && grep -q '"contexts":3' visit.json &&
		ends_with 'checksum 0'
}

# Neither at its start nor at its end. The stand-in traces any call that would have.
a_visit_waits_for_no_kernel_and_spoils_no_capture() {
	local before pair

	serving context 0 data add.ptx stream launch 1 && before=$(holdings) || return
	for pair in "launch $endless:launch $releasing" capture:end-capture; do
		ask "${pair%:*}" && knock hits.bpf.o && sleep 0.3 && launches 'add ' launch 1 &&
			ask "${pair#*:}" && told 'gpumap: probing' && launches "$bracketed" launch 1 &&
			ask "${pair%:*}" && kill -KILL "$runner" && sleep 0.3 && launches 'add ' launch 1 &&
			ask "${pair#*:}" && eventually holds "$before" || return
	done
}

under_an_endless_kernel_it_says_so_and_leaves() {
	local before

	serving context 0 data add.ptx launch $endless && before=$(holdings) && knock hits.bpf.o &&
		told 'a kernel has not ended in 5 s' && launches 'add ' launch 1 && leave 125 &&
		eventually holds "$before" && ask launch $releasing && visit hits.bpf.o &&
		launches "$bracketed" launch $endless && leave && told 'the last launches may be missing' &&
		ask launch $releasing && eventually holds "$before"
}

a_full_queue_does_not_keep_gpumap_out() {
	export STANDIN_FULL_QUEUE=1
	serving context 0 data add.ptx launch 1 && echo repeat 1000000 >&7 && visit hits.bpf.o &&
		eventually grep -q '^add .* table=[1-9a-f]' trace && leave && is_complete
}

on_orin_gpu_work_waits_for_the_programs_own_call() {
	STANDIN_NO_CONCURRENT_MANAGED=1 serving context 0 data add.ptx launch 1 && knock hits.bpf.o &&
		sleep 0.3 && ! grep -e probing -e unasked visit.err trace &&
		eventually launches "$bracketed" launch 1 && leave &&
		sed -i '/^unasked /d' trace # it cannot tell that the program's thread was in a call
}

the_program_may_end_in_a_visit() {
	local how

	for how in exit crash; do
		serving context 0 data add.ptx launch 1 && visit hits.bpf.o && ask launch 1 &&
			echo $how >&7 && wait "$runner" && grep -q '"name":"add"' visit.json || return
	done
	grep -q '"complete":false' visit.json
}

each_refusal_says_why() {
	start ./driver context 0 serve && ask &&
		says 125 'is not on standby' gpumap run kerneltop --pid "$service" && ends_with 'checksum 0' &&
		says 125 'there is no process' gpumap run kerneltop --pid "$service" &&
		says 125 'cannot go with --pid' gpumap run kerneltop --pid $$ --count 1 &&
		says 125 'already probing it' gpumap run kerneltop -- sh -c 'gpumap run kerneltop --pid $$' &&
		serving && says 125 'has started CUDA' gpumap run kerneltop --pid "$service" -d 10ms &&
		ask context 0 data add.ptx launch 1 && visit hits.bpf.o &&
		says 125 "already being probed, by the gpumap with pid $runner" \
			gpumap run kerneltop --pid "$service" && launches "$bracketed" launch 1 && leave &&
		ends_with 'checksum 0' && LD_LIBRARY_PATH=standin-old serving context 0 &&
		says 125 'the driver of CUDA 12.5' gpumap run kerneltop --pid "$service"
}

an_agent_of_another_version_is_refused() {
	local version

	version=$(gpumap --version | cut -d ' ' -f 2) && mkdir -p lib/gpumap &&
		perl -0777 -pe "s/\Q$version\E\0/'9' x ${#version} . chr 0/ge; s/\Q${version:0:4}\E/9999/g" \
			"$build/lib/gpumap/agent.so" >lib/gpumap/agent.so &&
		start env LD_PRELOAD="$PWD/lib/gpumap/agent.so" ./driver context 0 serve && ask &&
		says 125 'another version of gpumap: 9999' gpumap run kerneltop --pid "$service"
}

# as UID CMD...
as() {
	exec setpriv --reuid "$1" --regid "$1" --clear-groups "${@:2}"
}

# greeted UID: prints the agent's own answer to that user, whom the command would stop first.
greeted() (
	as "$1" perl -MSocket -e 'socket(S, AF_UNIX, SOCK_SEQPACKET, 0) &&
		connect(S, pack("S x a*", AF_UNIX, $ARGV[0])) && sysread(S, $_, 99) && print unpack("x32 L")' \
		"$(grep -om 1 "gpumap-standby/$service/.*" /proc/net/unix)"
)

# The copies are for users who may not be able to reach the build folder.
only_its_user_and_root_may_visit() {
	[ "$(id -u)" = 0 ] || { echo "needs root" && return 4; }
	mkdir -p open/{bin,lib} && cp -r "$build/lib/gpumap" open/lib && cp "$build/bin/gpumap" open/bin &&
		cp -L driver add.ptx hits.bpf.o standin/* open && touch trace && cd open &&
		chmod a+x "$tmp" .. && chmod -R a+rwX . ../trace && ln -s ../trace . || return
	LD_LIBRARY_PATH=. start as 60001 bin/gpumap standby -- ./driver context 0 data add.ptx launch 1 serve &&
		ask && [ "$(greeted 60002) $(greeted 60001)" = '1 0' ] &&
		(says 125 "another user's" eval '(as 60002 bin/gpumap run hits.bpf.o --pid $service)') &&
		says 0 'probing 1 process' eval '(as 60001 bin/gpumap run hits.bpf.o -d 10ms --pid $service)' &&
		visit hits.bpf.o && launches "$bracketed" launch 1 && leave && is_complete
}

counted() {
	sed -n "s/^gpumap_hits_$1_total{.*kernel=\"$2\"} //p" visit.prom
}

# Half of add's 256 threads add their argument.
counts_are_exact_and_results_the_same() {
	local loader

	for loader in 'linked context 0 data' 'lookup-ptsz context 0 library'; do
		# shellcheck disable=SC2086 # they are words
		serving $loader add.ptx launch 1 && visit hits.bpf.o && ask threads 250 launch-ex 2 &&
			leave && is_complete && ask launch 4 &&
			[ "$(for name in launches threads entries exits; do counted $name add; done | xargs)" = \
				'1001 256256 256256 256256' ] && ends_with "checksum $((128 * 1007))" || return
	done
}

# It launches all the time, and checks its own results.
busy() {
	need_cuda_program ./service && start gpumap standby -- ./service && ask
}

late_is_probed() {
	ask late && [ "$(counted exits late)" -gt 0 ]
}

a_busy_service_is_unharmed() {
	busy && visit hits.bpf.o -i 100ms && ask && eventually late_is_probed && leave &&
		told "skipped tally(): a visit would split its module's variable \`total\`" &&
		told 'launches of graphs were not probed' && [ "$(counted launches tally)" -gt 0 ] &&
		[ "$(counted entries tally)" = 0 ] && [ "$(counted threads reverse)" -gt 0 ] &&
		[ "$(counted exits reverse)" = "$(counted threads reverse)" ] &&
		visit hits.bpf.o && kill -KILL "$runner" && ! wait "$runner" && ask &&
		visit launchlat && ask && ask && ends_with 'all steps were right' && wait "$runner"
}

a_kernel_that_does_not_end_holds_nothing_up() {
	busy && ask endless && knock launchlat && told 'a kernel has not ended' && ask && leave 125 &&
		ask release && visit launchlat && ask endless && leave &&
		told 'the last launches may be missing' && ask && ask release &&
		visit launchlat && ask && ask && leave && ends_with 'all steps were right'
}

decoding_is_unchanged_by_100_visits() {
	python3 -c 'import importlib.util as u; exit(not u.find_spec("torch"))' ||
		{ echo "needs PyTorch" && return 4; }
	python3 -B decoding.py "${VISITS:-100}"
}

tests visits.standin standing_in -- standby_becomes_the_program_and_does_no_more \
	each_loaders_kernels_are_probed_and_let_go the_manuals_setting_does_the_same workers_are_probed_too \
	a_duration_ends_the_visit_and_not_the_program a_killed_runner_leaves_nothing_behind \
	a_stopped_runner_holds_nothing_up a_module_with_variables_is_not_copied \
	a_copy_follows_the_originals_attributes \
	eager_loading_gets_launch_probes_only graphs_stay_as_they_are_and_are_named \
	modules_and_contexts_may_come_and_go a_visit_waits_for_no_kernel_and_spoils_no_capture \
	a_full_queue_does_not_keep_gpumap_out \
	on_orin_gpu_work_waits_for_the_programs_own_call the_program_may_end_in_a_visit \
	each_refusal_says_why an_agent_of_another_version_is_refused only_its_user_and_root_may_visit
check visits.standin.under_an_endless_kernel_it_says_so_and_leaves only_in_full standing_in \
	under_an_endless_kernel_it_says_so_and_leaves
for test in counts_are_exact_and_results_the_same a_busy_service_is_unharmed \
	a_kernel_that_does_not_end_holds_nothing_up decoding_is_unchanged_by_100_visits; do
	check "visits.gpu.$test" with_gpu apart $test
done
