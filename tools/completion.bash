# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Completion for gpumap. Commands, options and probes come from the command itself.

_gpumap() {
	local gpumap=$1 word=$2 previous=$3 command=${COMP_WORDS[1]} help words='' i

	for ((i = 2; i < COMP_CWORD; i++)); do
		if [ "$command" != map ] && [ "${COMP_WORDS[i]}" = -- ]; then
			_command_offset $((i + 1))
			return
		fi
	done
	if [ "$COMP_CWORD" = 1 ]; then
		words="--help --version $("$gpumap" --help | sed -n 's/^  \([a-z]\+\) .*/\1/p')"
	else
		help=$("$gpumap" "$command" --help 2>/dev/null)
		if [[ $word = -* ]]; then
			words="--help $(sed -n 's/^  \(-., \|    \)\(--[a-z-]\+\).*/\2/p' <<<"$help")"
		elif [ "$previous" = --backing ]; then
			words='auto pool memfd'
		elif [[ $previous = -* ]] && grep -qE -e "^ +(-., )?$previous(, --[a-z-]+)? [^ ]" <<<"$help"; then
			: # an option's value, which may be a file
		elif [[ $command = probes || ${help%%$'\n'*} = *PROBE* ]]; then
			words=$("$gpumap" probes | cut -d ' ' -f 1)
			[ "$command" = probes ] || compopt -o filenames 2>/dev/null
			[ "$command" = probes ] ||
				mapfile -t COMPREPLY < <(compgen -o plusdirs -f -X '!*.bpf.[co]' -- "$word")
		elif [ "$previous" = "$command" ]; then
			words=$(head -n 1 <<<"${help#*]...}" | grep -ow '[a-z]\+')
		fi
	fi
	mapfile -t -O "${#COMPREPLY[@]}" COMPREPLY < <(compgen -W "$words" -- "$word")
}

complete -o default -F _gpumap gpumap
