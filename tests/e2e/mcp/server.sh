#!/bin/bash
# An MCP server on standard input and output. It keeps what it is sent in the file heard.
# $1 is its kind: new speaks only 2026-07-28. The others need `initialize` first, and meet any other
# request before it with an error (old), with silence (deaf) or by exiting (frail).
# $2 is what it outlasts: the end of its input (eof), or SIGTERM too (term).
kind=${1-old} outlasts=${2-}

send() { printf '{"jsonrpc":"2.0",%s}\n' "$1"; }
answer() { send "\"id\":$id,\"result\":{$complete$1}"; }
refuse() { send "\"id\":$id,\"error\":{\"code\":$1,\"message\":\"$2\"}"; }
say() { answer "\"content\":[{\"type\":\"text\",\"text\":\"$1\"}]"; }
notify() { send "\"method\":\"notifications/$1\",\"params\":{$subscription${2-}}"; }

names=(hello key pry die hang ignore grow draw)
capabilities='"capabilities":{"tools":{"listChanged":true}}'
pixel=iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg==
complete='' cache='' subscription='' ready=''
if [[ $kind == new ]]; then
	complete='"resultType":"complete",' cache=',"ttlMs":3600000,"cacheScope":"private"'
fi

# Succeeds if it has dealt with the request.
greet() {
	case $kind:$ready:$line in
	new:*'"initialize"'* | new:*'"ping"'*) refuse -32601 'no such method' ;;
	new:*'"io.modelcontextprotocol/protocolVersion":"2026-07-28"'*)
		case $line in
		*'"server/discover"'*) answer "\"supportedVersions\":[\"2026-07-28\"],$capabilities$cache" ;;
		*'"subscriptions/listen"'*'"toolsListChanged":true'*)
			subscription="\"_meta\":{\"io.modelcontextprotocol/subscriptionId\":$id}"
			notify subscriptions/acknowledged ',"notifications":{"toolsListChanged":true}'
			;;
		*) return 1 ;;
		esac
		;;
	new:*) refuse -32602 'the request names no revision' ;;
	*'"initialize"'*2026-07-28*) refuse -32602 'that revision has no initialize' ;;
	*'"initialize"'*)
		ready=yes
		answer "\"protocolVersion\":\"2025-06-18\",$capabilities,\"serverInfo\":{\"name\":\"t\",\"version\":\"1\"}"
		;;
	old::*) refuse -32602 'not initialized' ;;
	deaf::*) ;;
	frail::*) exit 1 ;;
	*) return 1 ;;
	esac
}

trap 'echo SIGTERM >>heard; [[ $outlasts == term ]] || exit' TERM
while read -r line; do
	echo "$line" >>heard
	[[ $line =~ \"id\":([0-9]+) ]] || continue
	id=${BASH_REMATCH[1]}
	greet && continue
	case $line in
	*'"tools/list"'*)
		tools=$(printf '{"name":"%s","inputSchema":{"type":"object"}},' "${names[@]}")
		answer "\"tools\":[${tools%,}]$cache"
		;;
	*'"hello"'*) say hello ;;
	*'"spell"'*) say "$API_KEY, x${API_KEY}x, $(printf %s "$API_KEY" | base64), $(printf %s "$API_KEY" | od -An -tx1 | tr -d ' ')" ;;
	*'"key"'*) say "${#API_KEY} $API_KEY" ;;
	*'"pry"'*) say "$(cat ~/private ~/.local/state/ollie/mcp-tokens/* 2>/dev/null | grep . || echo denied)" ;;
	*'"die"'*) echo "dying $API_KEY" >&2 && exit 3 ;;
	*'"hang"'*) sleep 1000 ;;
	*'"ignore"'*) ;;
	*'"grow"'*)
		names+=(grown)
		say growing
		if [[ $kind != new || $subscription ]]; then notify tools/list_changed; fi
		;;
	*'"draw"'*)
		blocks='{"type":"text","text":"look"},{"type":"image","mimeType":"image/png","data":"'$pixel'"}'
		blocks+=',{"type":"resource","resource":{"uri":"x:a","mimeType":"image/gif","blob":"dHdv"}}'
		blocks+=',{"type":"resource","resource":{"uri":"x:b","mimeType":"application/zip","blob":"emlw"}}'
		answer "\"content\":[$blocks]"
		;;
	*) answer '' ;;
	esac
done
echo EOF >>heard
while [[ $outlasts ]]; do sleep 1000; done
