# shellcheck shell=bash
# Turns the bash that a launcher reaches into an execfs. It needs no other program.

# boot NAME UNPACK: the second is the program of unpack.c, in printf's escapes.
boot() {
	local dir=${TMPDIR:-/tmp}/$1 loader='' path
	while read -r _ _ _ _ _ path; do
		case $path in */ld-*.so*) loader=$path ;; esac
	done </proc/$$/maps
	if [[ ! $loader ]]; then
		echo "the bash there must be dynamically linked, on Linux" >&2
		return 1
	fi
	set -C
	# shellcheck disable=SC2059
	(umask 077 && printf "$2" >"$dir.unpack") || return
	# shellcheck disable=SC2064
	trap "clear_up $(printf %q "$dir")" EXIT
	printf '\n%s %s %s\n' "$1" "$HOSTTYPE" "$dir"
	"$loader" "$dir.unpack" || return
	XDG_STATE_HOME=$dir/state XDG_RUNTIME_DIR=$dir/run "$dir/bin/execfs" --stdio
}

# Where there is no rm, this is a container, and the files go with it.
clear_up() {
	if type rm chmod &>/dev/null; then
		chmod -R u+rwX "$1" 2>/dev/null
		rm -rf "$1" "$1.unpack"
	fi
}
