# shellcheck shell=bash
# A private ollama and its models, all under one cache directory. Needs install.sh, and the checkout
# as the working directory.

cache=${XDG_CACHE_HOME:-$HOME/.cache}/ollie
models=$cache/ollama-home/.ollama/models
private_url=http://127.0.0.1:${OLLIE_TRY_PORT:-11535}
small_model=smollm2:1.7b

# answers URL: whether an ollama is there.
answers() {
	curl -fs --noproxy '*' --max-time 3 -o /dev/null "$1/api/version"
}

reachable() {
	curl -sI --max-time 10 -o /dev/null "$1"
}

# fetch URL FILE: resumes, and gives FILE its name only once it is whole.
fetch() {
	[[ ! -e $2 ]] || return 0
	say "downloading ${2##*/}"
	curl -fL --progress-bar --retry 3 -C - -o "$2.part" "$1"
	mv "$2.part" "$2"
}

private() {
	HOME=$cache/ollama-home OLLAMA_MODELS=$models OLLAMA_HOST=$private_url \
		OLLAMA_NO_CLOUD=1 PATH=$cache/ollama/bin:$PATH "$@"
}

install_ollama() {
	[[ -x $cache/ollama/bin/ollama ]] || have ollama && return
	say "installing ollama into $cache/ollama: it runs the model"
	local archive=ollama-linux-amd64.tar.zst
	[[ $(uname -m) != aarch64 ]] || archive=ollama-linux-arm64.tar.zst
	if reachable https://ollama.com; then
		need zstd zstd "it unpacks ollama"
		install_missing
		fetch "https://ollama.com/download/$archive" "$cache/$archive"
		mkdir -p "$cache/ollama.part"
		tar --zstd -xf "$cache/$archive" -C "$cache/ollama.part"
		mv -T "$cache/ollama.part" "$cache/ollama"
		rm "$cache/$archive"
	elif have micromamba; then
		say "ollama.com cannot be reached, so this is conda-forge's build, which uses no GPU"
		micromamba create -q -y -p "$cache/ollama" -c conda-forge 'ollama=0.24.0=cpu*' >&2
	else
		die "ollama.com cannot be reached; install ollama, or micromamba to get it from conda-forge"
	fi
}

# Prints the private ollama's pid, and fails if it is not running.
private_pid() {
	local pid
	pid=$(cat "$cache/ollama.pid" 2>/dev/null) &&
		grep -qzxF "HOME=$cache/ollama-home" "/proc/$pid/environ" 2>/dev/null &&
		echo "$pid"
}

start_private() {
	private_pid >/dev/null && return
	! answers "$private_url" || die "another ollama is at $private_url; set OLLIE_TRY_PORT to a free port"
	mkdir -p "$cache/ollama-home"
	install_ollama
	say "starting a private ollama at $private_url"
	# shellcheck disable=SC2016 # the inner shell expands these
	private exec setsid sh -c 'echo $$ >"$0"; exec ollama serve' "$cache/ollama.pid" \
		</dev/null &>"$cache/ollama.log" &
	until answers "$private_url"; do
		kill -0 $! 2>/dev/null || die "ollama did not start: $(tail -n 3 "$cache/ollama.log")"
		sleep 0.1
	done
}

stop_private() {
	local pid
	pid=$(private_pid) || return 0
	kill "$pid"
	while private_pid >/dev/null; do sleep 0.1; done
}

has_model() {
	private ollama show "$1" &>/dev/null
}

import_small_model() {
	has_model "$small_model" && return
	local from=${HF_ENDPOINT:-https://huggingface.co}/HuggingFaceTB/SmolLM2-1.7B-Instruct/resolve/main file
	say "fetching SmolLM2-1.7B-Instruct (3.4 GB, Apache-2.0): a small model that can call a tool"
	mkdir -p "$cache/smollm2"
	for file in {config,generation_config,tokenizer,tokenizer_config,special_tokens_map}.json model.safetensors; do
		fetch "$from/$file" "$cache/smollm2/$file"
	done
	say "importing it into ollama, which takes a few minutes"
	cp scripts/support/Modelfile "$cache/smollm2"
	private ollama create "$small_model" -q q4_K_M -f "$cache/smollm2/Modelfile"
	rm -r "$cache/smollm2"
	drop_unused_blobs
}

# An import leaves behind two copies of the weights as they were before quantizing.
drop_unused_blobs() {
	local blob
	for blob in "$models"/blobs/sha256-*; do
		grep -rqF "${blob##*sha256-}" "$models/manifests" || rm "$blob"
	done
}
