# shellcheck shell=bash
# Completion for ollie, olliesrv and ollie-9p. `ollie complete` knows the words; this quotes them.

_ollie() {
	local line=${COMP_LINE:0:COMP_POINT} answer word rest
	local -a words
	COMPREPLY=()
	if ! answer=$(ollie complete -- "$line" 2>/dev/null); then
		compopt -o default
		return
	fi
	mapfile -t words <<<"$answer"
	# bash replaces only $2, which starts after the last =, : or open quote.
	for word in "${words[@]:1}"; do
		rest=${word#"${words[0]}"}
		if [[ ${line%"$2"} == *[\'\"] ]]; then
			[[ $rest != *[\'\"\`\$\\!]* ]] || continue
		elif [[ $rest ]]; then
			printf -v rest %q "$rest"
		fi
		COMPREPLY+=("$2$rest")
	done
	if [[ ${#COMPREPLY[@]} == 1 && ${COMPREPLY[0]} == *[/=] ]]; then
		compopt -o nospace
	fi
}

complete -F _ollie ollie olliesrv ollie-9p
