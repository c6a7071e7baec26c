#!/bin/bash
# An MCP server on standard input and output. It keeps what it is sent in the file heard.

answer() { printf '{"jsonrpc":"2.0","id":%s,"result":%s}\n' "$id" "$1"; }
say() { answer "{\"content\":[{\"type\":\"text\",\"text\":\"$1\"}]}"; }

tools=$(printf '{"name":"%s","inputSchema":{"type":"object"}},' hello key pry die hang ignore)
while read -r line; do
	echo "$line" >>heard
	[[ $line =~ \"id\":([0-9]+) ]] || continue
	id=${BASH_REMATCH[1]}
	case $line in
	*'"initialize"'*)
		answer '{"protocolVersion":"2025-06-18","capabilities":{"tools":{}},"serverInfo":{"name":"t","version":"1"}}'
		;;
	*'"tools/list"'*) answer "{\"tools\":[${tools%,}]}" ;;
	*'"hello"'*) say hello ;;
	*'"key"'*) say "${#API_KEY} $API_KEY" ;;
	*'"pry"'*) say "$(cat ~/private 2>/dev/null || echo denied)" ;;
	*'"die"'*) echo "dying $API_KEY" >&2 && exit 3 ;;
	*'"hang"'*) sleep 1000 ;;
	*'"ignore"'*) ;;
	*) answer '{}' ;;
	esac
done
