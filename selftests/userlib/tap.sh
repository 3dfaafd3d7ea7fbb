# SPDX-License-Identifier: MIT
# shellcheck shell=bash
#
# The frame of an `extra [--full] BUILD_DIR` script. Sets full, top, build and tmp.

full=
[ "${1:-}" != --full ] || { full=1 && shift; }
if [ $# != 1 ] || [ ! -d "$1" ]; then
	echo "usage: $0 [--full] BUILD_DIR" >&2
	exit 2
fi
# shellcheck disable=SC2034 # for the script that sources this
top=$(realpath "$(dirname "$0")/../..") build=$(realpath "$1")
tmp=$(mktemp -d)
trap 'rm -rf "$tmp"' EXIT
number=0 failures=0

# check NAME CMD...: one test. CMD's output is shown if it fails, or is the reason if it exits with 4.
check() {
	local name=$1 status=0

	shift
	number=$((number + 1))
	"$@" >"$tmp/output" 2>&1 || status=$?
	case $status in
	0)
		grep '^# note: ' "$tmp/output"
		echo "ok $number $name"
		;;
	4) echo "ok $number $name # SKIP $(tail -n 1 "$tmp/output")" ;;
	*)
		tail -n 60 "$tmp/output" | sed 's/^/#   /'
		echo "not ok $number $name"
		failures=$((failures + 1))
		;;
	esac
}

need() {
	command -v "$1" >/dev/null && return
	echo "needs $1"
	return 4
}

only_in_full() {
	[ -z "$full" ] || {
		"$@"
		return
	}
	echo "only in make test-full"
	return 4
}

finish() {
	echo "1..$number"
	[ "$failures" = 0 ]
}
