#!/bin/bash
# Makes the repository ~/top with real git, in the layout that the variables LAYOUT, FORMAT, INDEX, HOOKS and HEAD
# describe. FILES is a list of names, one a line.
set -euo pipefail
cd
git config --global user.name Someone
git config --global user.email someone@example.com
git config --global protocol.file.allow always

make() {
	# shellcheck disable=SC2086
	git init -q -b trunk $FORMAT "$@"
	while read -r name; do
		mkdir -p "$1/$(dirname "$name")"
		echo "$name" >"$1/$name"
	done <<<"$FILES"$'\nin/a\nout/a\nkept.log'
	git -C "$1" add -A
	echo '*.log' >"$1/.gitignore"
	git -C "$1" add .gitignore
	git -C "$1" commit -qm first
}

case $LAYOUT in
plain) make top ;;
separate) make top --separate-git-dir ~/store ;;
worktree) make main && git -C main worktree add -q -b side ../top ;;
shared) make 'the "lender"' && git clone -q --shared 'the "lender"' between && git clone -q --shared between top ;;
submodule) make inner && make outer && git -C outer submodule -q add ../inner in/side && ln -s outer/in/side top ;;
parent)
	make inner && make middle && make top
	git -C middle submodule -q add ../inner deep && git -C middle commit -qm deep
	git -C top submodule -q add --name other ../middle in/sub && git -C top submodule -q update --init --recursive
	git -C top commit -qm sub
	;;
esac
cd -P top

case $HEAD in
branch) git checkout -qb 'topic/ü' ;;
detached) git checkout -q --detach ;;
packed) git pack-refs --all ;;
esac

case $INDEX in
v4) git update-index --index-version 4 ;;
split) git -c splitIndex.maxPercentChange=100 update-index --split-index && git config splitIndex.maxPercentChange 100 ;;
sparse) git sparse-checkout set --cone --sparse-index in ;;
unsummed) git config index.skipHash true ;;
esac
echo changed >in/a
echo new | tee in/new in/intended >/dev/null
git add in/a in/new
git add -N in/intended
git rm -q --cached .gitignore

case $HOOKS in
local) git config core.hooksPath 'my hooks' ;;
included)
	git config include.path "$PWD/in/one"
	printf '\xef\xbb\xbf[Include] PATH = two # why\r\n' >in/one
	printf '[core]\n\thookspath = "in/\\\nho"oks ; why\n' >in/two
	;;
conditional)
	# shellcheck disable=SC2088 # git expands it
	git config 'includeIf.gitdir:/**.path' '~/more'
	printf '[core]\nhooksPath = ~/top/hooks\n' >~/more
	;;
worktree) git config extensions.worktreeConfig true && git config --worktree core.hooksPath own ;;
user)
	git config --global 'includeIf.gitdir:/**.path' more
	printf '[core]\nhooksPath = .hooks\n' >~/more
	;;
esac
