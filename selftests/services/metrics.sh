# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154,SC2016
#
# --metrics. The counts come from the CPU executor, so no GPU takes part.

prometheus=${GPUMAP_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/gpumap}/prometheus/usr/bin
metrics=$tmp/textfiles/gpumap.prom
mkdir "$tmp/textfiles"

# measure PROBE OPTION...: in 1,000 threads.
measure() {
	gpumap exec --cpu --grid 4 --block 250 -o /dev/null --metrics "$metrics" "$@"
}

# has_lines FILE: each line of the input is one of FILE's.
has_lines() {
	! grep -vxFf "$1" | sed 's/^/missing: /' | grep .
}

types_and_units_follow_the_probe() {
	local labels='probe="shapes",text="a\"\\\n\\xff",key_job="1",key_probe="2"'

	measure "$here/shapes.bpf.c" && ! grep -i scratch "$metrics" && has_lines "$metrics" <<-END
		# TYPE gpumap_usage_calls_total counter
		gpumap_usage_calls_total{$labels} 1000
		gpumap_usage_wait_time_seconds_total{$labels} 1.000001000
		gpumap_usage_idle_seconds_total{$labels} 0.000007000
		gpumap_usage_bytes_total{$labels} 18014398509481985000
		gpumap_usage_lanes_total{$labels,index="1"} 500
		# TYPE gpumap_usage_balance gauge
		gpumap_usage_balance{$labels} -2000
		gpumap_usage_calls_2_total{probe="shapes",key="2"} 5000
		# TYPE gpumap_latest_time_seconds gauge
		gpumap_latest_time_seconds{probe="shapes"} 0.000001500
		gpumap_latest_count_value{probe="shapes"} 3
		# TYPE gpumap_sizes_bytes histogram
		gpumap_sizes_bytes_bucket{probe="shapes",le="0"} 1
		gpumap_sizes_bytes_bucket{probe="shapes",le="511"} 512
		gpumap_sizes_bytes_bucket{probe="shapes",le="+Inf"} 1000
		gpumap_sizes_bytes_count{probe="shapes"} 1000
		gpumap_times_seconds_bucket{probe="shapes",kernel="gpumap_exec",le="0.000001023"} 0
		gpumap_times_seconds_bucket{probe="shapes",kernel="gpumap_exec",le="0.000002047"} 1000
		gpumap_running_total{probe="shapes"} 1000
		gpumap_running{probe="shapes"} 0
		gpumap_map_full{probe="shapes",map="usage"} 1
		gpumap_map_full{probe="shapes",map="times"} 0
	END
}

# The first probe counts its own failures, and the second is stopped in every call.
losses_are_metrics() {
	local failed stops

	measure --grid 40 --ring-size 4K "$here/../tools/probes/events.bpf.c" &&
		failed=$(sed -n 's/^gpumap_failed_total{probe="events",key="0"} //p' "$metrics") &&
		has_lines "$metrics" <<<"gpumap_events_dropped_total{probe=\"events\",map=\"output\"} $failed" &&
		says 0 'leaves out `own`' measure "$here/../tools/probes/stopped.bpf.c" &&
		stops=$(grep -c '^PROBE(' "$here/../tools/probes/stopped.bpf.c") &&
		has_lines "$metrics" <<<"gpumap_calls_stopped_total{probe=\"stopped\"} ${stops}000"
}

series_past_the_limit_are_counted() {
	local kept left_out

	says 0 'at most 10000' measure --grid 48 --set many=1 "$here/shapes.bpf.c" &&
		kept=$(grep -c '^gpumap_by_thread_total' "$metrics") &&
		left_out=$(sed -n 's/^gpumap_series_left_out.* //p' "$metrics") &&
		echo "$kept kept, $left_out left out" &&
		[ "$(grep -A 1 "^# HELP .* The probe's" "$metrics" | sed -n 's/^# TYPE \([^ ]*\) .*/^\1[{_]/p' |
			grep -cf - "$metrics")" = 10000 ] &&
		[ $((kept + left_out)) -ge 12000 ] && [ $((kept + left_out)) -le 12001 ]
}

a_bad_path_is_refused_and_a_mistake_keeps_the_file() {
	mkfifo "$tmp/fifo" && echo earlier >"$metrics" && ln -s "$metrics" "$tmp/link.prom" &&
		says 125 'expected a regular file' gpumap exec --cpu --metrics "$tmp/fifo" blockhist &&
		says 125 'No such file' gpumap exec --cpu --metrics "$tmp/none/a.prom" blockhist &&
		says 127 'cannot run' gpumap run --metrics "$metrics" blockhist -- "$tmp/none" &&
		[ "$(cat "$tmp"/textfiles/*)" = earlier ] &&
		(umask 027 && gpumap exec --cpu --metrics "$tmp/link.prom" blockhist) && [ -L "$tmp/link.prom" ] &&
		grep -q gpumap_block_time_seconds_count "$metrics" && [ "$(stat -c %a "$metrics")" = 640 ]
}

# A reader that has the file open keeps the whole of that version.
the_file_is_replaced_at_each_interval() {
	export -f eventually
	rm -f "$metrics"
	gpumap run -i 20ms --metrics "$metrics" "$build/examples/counter.bpf.o" -- bash -ec '
		eventually test -e "$0"
		exec 3<"$0"
		gpumap map update --pid $PPID calls 0 42
		eventually grep -x "gpumap_calls_total{probe=\"counter\"} 42" "$0"
		grep -cxe "gpumap_calls_total{probe=\"counter\"} 0" -e "gpumap_running{probe=\"counter\"} 1" <&3 >"$1"
	' "$metrics" "$tmp/lines"
	[ "$(cat "$tmp/lines")" = 2 ] && has_lines "$metrics" <<<'gpumap_running{probe="counter"} 0' &&
		[ "$(ls "$tmp/textfiles")" = gpumap.prom ]
}

promtool_accepts_every_ready_made_probe() {
	local probe

	need "$prometheus/promtool" || return
	for probe in "$here/shapes.bpf.c" $(gpumap probes | cut -d ' ' -f 1); do
		measure "$probe" && "$prometheus/promtool" check metrics <"$metrics" || return
	done
}

# serve NAME OPTION...: starts one on a port of loopback that the kernel chooses, and sets address.
serve() {
	"$prometheus/$1" --web.listen-address=127.0.0.1:0 "${@:2}" >"$tmp/$1.log" 2>&1 &
	eventually grep -qs 'Listening on' "$tmp/$1.log" &&
		address=$(grep -oP 'Listening on.* address=\K127.0.0.1:\d+' "$tmp/$1.log")
}

# answers QUERY VALUE
answers() {
	[ "$(no_proxy=127.0.0.1 "$prometheus/promtool" query instant -o json "http://$address" "$1" |
		jq -r '.[0].value[1]')" = "$2" ]
}

prometheus_returns_the_exact_count() (
	need "$prometheus/prometheus" || exit
	trap 'kill $(jobs -p); wait' EXIT
	metrics=$tmp/textfiles/top.prom measure kerneltop && measure --grid 321 "$here/shapes.bpf.c" &&
		serve prometheus-node-exporter --collector.disable-defaults --collector.textfile \
			--collector.textfile.directory="$tmp/textfiles" || exit
	cat >"$tmp/prometheus.yml" <<-END
		scrape_configs: [{job_name: node, scrape_interval: 1s, static_configs: [{targets: ["$address"]}]}]
	END
	serve prometheus --config.file="$tmp/prometheus.yml" --storage.tsdb.path="$tmp/tsdb" &&
		eventually answers 'gpumap_usage_calls_total{text="a\"\\\n\\xff"}' 80250 &&
		answers 'sum(gpumap_times_seconds_count{kernel="gpumap_exec"})' 80250 &&
		answers 'gpumap_sizes_bytes_bucket{le="1023"}' 1024 && answers node_textfile_scrape_error 0 &&
		eventually answers "count($(block query | tail -n 1))" 1
)

tests metrics.cpu -- types_and_units_follow_the_probe losses_are_metrics series_past_the_limit_are_counted \
	a_bad_path_is_refused_and_a_mistake_keeps_the_file the_file_is_replaced_at_each_interval
tests metrics.cpu only_in_full -- promtool_accepts_every_ready_made_probe prometheus_returns_the_exact_count
