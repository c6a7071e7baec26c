#!/bin/bash
# Works on ollie until the file ~/halt appears, whatever fails, and notes in ~/told what it was promised.
#
#   load.sh prompter SESSION mount|9p
#   load.sh reader SESSION
#   load.sh maker

# offer FILE WORD: writes a prompt, and notes it if the manual says that it is accepted.
offer() {
	if [[ $way == 9p ]]; then
		ollie-9p write "session/$name/$1" <<<"$2" || return
	else
		echo "$2" >"$dir/$1" && [[ $(<"$dir/prompt.prev") == "$2" ]] || return
	fi
	echo "$2" >>~/told/accepted
}

prompter() {
	# After a crash it may still be working, and prompts would pile up faster than it takes them.
	cat "$dir/stream" >/dev/null || return
	offer prompt "$name-$round-first" || return
	offer fifo.in "$name-$round-queued"
	offer prompt "$name-$round-steering"
	echo go >"$dir/ctl"
	cat "$dir/reply" >>~/told/answers
	# Or each request of a long run would be slower than the last.
	echo clear >"$dir/ctl"
}

reader() {
	ls -l "$dir" "$OLLIE"/{t,sk,m,elevate} >/dev/null
	# This ends when a server on its way dies, or the session does.
	cat "$dir/events" >~/told/"events.$name.$round"
}

maker() {
	echo "name=made-$round cwd=$PWD" >"$OLLIE/session/new" && echo "made-$round" >>~/told/sessions
	cat "$OLLIE/session/idx" "$OLLIE/t/idx" "$OLLIE/session/made-$round/stream" >/dev/null
	sleep 0.2
}

name=${2-} way=${3-} dir=$OLLIE/session/${2-}
for ((round = 1; ; round++)); do
	[[ -e ~/halt ]] && exit 0
	"$1" || sleep 0.02
done
