# shellcheck shell=sh disable=SC2154
usage="usage: $tool ['JSON']   or with the JSON on standard input"
case $#:${1-} in
1:-h | 1:--help) echo "$usage" && exec sed -n '2,4s/^# //p' "$0" ;;
0: | 1:*) ;;
*) echo "$usage" >&2 && exit 2 ;;
esac

exec 3<>"$(dirname "$0")/mcp.call"
case $#:${1-} in
0:) echo "$tool" && { [ -t 0 ] || cat; } ;;
1:- | 1:--json) echo "$tool" && cat ;;
*) printf '%s\n%s' "$tool" "$1" ;;
esac >&3 || exit

read -r outcome <&3
[ "$outcome" = ok ] && exec cat <&3
cat <&3 >&2
exit 1
