#compdef ollie olliesrv ollie-9p
# `ollie complete` knows the words. Its first line is the one being completed.

local answer
local -a found
if ! answer=$(ollie complete -- "${words[1,CURRENT-1]} $QIPREFIX$PREFIX" 2>/dev/null); then
	_files
	return
fi
found=("${(@f)answer}")
shift found
compadd -S '' -- ${(M)found:#*[/=]}
compadd -- ${found:#*[/=]}
(( compstate[nmatches] ))
