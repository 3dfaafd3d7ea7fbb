# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154,SC2016
# The doctor names each fault that is set up for it, and on a GPU finds every probe right.

# finds CHECK VERDICT TEXT [OPTION]... Also: whatever fails has a fix, and sets the status.
finds() {
	local status=0

	"${doctor:-gpumap}" doctor --json "${@:4}" >"$tmp/json" || status=$?
	jq -c '.checks[]' "$tmp/json"
	jq -e --arg name "$1" --arg verdict "$2" --arg text "$3" --argjson status $status '.checks |
		any(.name == $name and .verdict == $verdict and (.found + .fix | contains($text))) and
		(map(select(.verdict == "fail")) | all(.fix != null) and (length > 0) == ($status == 1))' "$tmp/json"
}

without_a_gpu_it_says_what_ran() {
	CUDA_VISIBLE_DEVICES='' finds driver fail 'no GPU' &&
		CUDA_VISIBLE_DEVICES='' finds mailbox ok '330 were answered, on the CPU executor'
}

a_missing_compiler_is_only_noted() {
	CLANG=no-such-clang finds compiler note 'install clang'
}

a_command_without_its_files_is_told() {
	mkdir -p "$tmp/alone/bin" && cp "$build/bin/gpumap" "$tmp/alone/bin" &&
		doctor=$tmp/alone/bin/gpumap finds files fail agent.so
}

a_gpu_that_cannot_register_is_told() {
	finds register ok 'copied to the GPU and back' && STANDIN_NO_REGISTRATION=1 finds register fail Xavier
}

a_driver_that_runs_no_kernels_fails_the_probes() {
	finds blockhist fail 'not supported' --full
}

each_fault_of_the_module_is_told_in_a_guest() {
	need_guest '' || return
	cat >"$tmp/in-guest" <<-'END'
		finds() { echo "finds $*"; ${as:-sh -c} "$PWD/bin/gpumap doctor $2" >/tmp/said || :; grep -A 1 "$1" /tmp/said; }
		printf 'root:x:0:0::/:/bin/sh\nuser:x:1000:1000::/:/bin/sh\n' >/etc/passwd
		printf 'root:x:0:\nvideo:x:44:\n' >/etc/group
		chmod -R a+rX . && chmod a+x / ..
		finds '^FAIL  module' '--backing pool' | grep modprobe
		insmod gpumap.ko pool_size=32M
		finds '^ok    dma-buf' --full
		grep '^ok    pool  *32 MiB from the page-allocator' /tmp/said
		grep '^ok    allocate  *2 MiB from the pool' /tmp/said
		as='su user -c'
		finds '^FAIL  node' | grep 70-gpumap.rules
		chown 0:44 /dev/gpumap && chmod 660 /dev/gpumap
		finds '^FAIL  node' | grep 'usermod -aG video'
		grep 'allocate .*memfd, since access' /tmp/said
		chmod 666 /dev/gpumap && echo 1M >/sys/module/gpumap/parameters/user_quota
		finds '^FAIL  allocate' | grep quota
		rm /dev/gpumap
		finds '^FAIL  node' | grep -e --device
		rmmod gpumap && echo 1 >/sys/module/module/parameters/sig_enforce
		finds '^note  module' && grep /var/lib/shim-signed/mok/MOK.der /tmp/said
	END
	mkdir -p "$tmp/guest-files/lib" && cp -r "$build/lib/gpumap" "$tmp/guest-files/lib" &&
		"$top/selftests/vm/run" --copy "$tmp/in-guest" --copy "$build/bin" --copy "$tmp/guest-files/lib" -- \
			sh -ex in-guest
}

each_ready_made_probe_gives_the_known_answer() {
	gpumap doctor --full --json | tee "$tmp/json" | jq -c '.checks[]' &&
		jq -e '.checks | .[map(.name) | index("register"):] | all(.verdict == "ok") and
			.[0].name == "register" and .[-1].name == "timeline"' "$tmp/json"
}

tests doctor -- without_a_gpu_it_says_what_ran a_missing_compiler_is_only_noted \
	a_command_without_its_files_is_told
tests doctor with_standin -- a_gpu_that_cannot_register_is_told \
	a_driver_that_runs_no_kernels_fails_the_probes
tests doctor only_in_full -- each_fault_of_the_module_is_told_in_a_guest
tests doctor with_gpu -- each_ready_made_probe_gives_the_known_answer
