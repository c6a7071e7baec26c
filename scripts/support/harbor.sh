# shellcheck shell=bash
# The part of scripts/test that runs ollie in real containers: under Harbor, and in an image like SWE-bench's.

# conda_install PREFIX ARGUMENT...
conda_install() {
	micromamba create --quiet --yes --override-channels --channel conda-forge --prefix "$@" >/dev/null
}

# make_image DIR PIP: fills DIR with a system whose glibc is 2.17, as on CentOS 7. No registry is needed. What Harbor
# would download for its ACP client is in place, and apt-get does nothing.
make_image() {
	local prefix=/opt/harbor-acp-venv
	CONDA_OVERRIDE_GLIBC=2.17 conda_install "$1$prefix" --relocate-prefix $prefix \
		python=3.12 bash coreutils git grep sed tar uv sysroot_linux-64=2.17
	# This is the version that Harbor gets from PyPI, and that ollie's agent must replace.
	"$2" install --quiet --target "$1$prefix/lib/python3.12/site-packages" agent-client-protocol==1.2.0
	"$2" download --quiet --dest "$1/opt/wheels" "$(grep -o 'agent-client-protocol==[0-9.]*' bench/harbor/ollie_harbor.py)"
	(
		cd "$1" || exit
		mkdir -p usr/local lib64 etc/uv root opt/harbor-acp-{python,tools}
		mkdir -m 1777 tmp
		cp -a ."$prefix"/*-conda-linux-gnu/sysroot/lib64/*.so* lib64
		rm -r ."$prefix"/{*-conda-linux-gnu,include,share}
		ln -s $prefix/bin bin
		ln -s $prefix/bin usr/bin
		[[ -e bin/sh ]] || ln -sf bash ."$prefix"/bin/sh
		ln -s $prefix/bin/uv opt/harbor-acp-tools
		echo '#!/bin/sh' | install /dev/stdin ."$prefix"/bin/apt-get
		printf 'no-index = true\nfind-links = ["/opt/wheels"]\n' >etc/uv/uv.toml
		echo root:x:0:0::/root:/bin/bash >etc/passwd
		echo root:x:0: >etc/group
	)
}

# install_harbor DIR
install_harbor() {
	have micromamba || die "install micromamba, which fetches Python and Compose from conda-forge"
	say "installing Harbor, Docker and an image into $1"
	rm -rf "$1"
	mkdir -p "$1"
	# Debian's package is only unpacked, since installing it would start an engine and change the firewall.
	apt-get update -qq
	(cd "$1" && apt-get download -qq -o APT::Sandbox::User=root docker.io && dpkg-deb -x docker.io_*.deb docker && rm docker.io_*.deb)
	conda_install "$1/programs" python=3.12 pip docker-compose=2.40.1 tini
	export PIP_ROOT_USER_ACTION=ignore
	"$1/programs/bin/pip" install --quiet harbor==0.26.0
	make_image "$1/image" "$1/programs/bin/pip"
	touch "$1/installed"
}

harbor_dir=$(realpath -m "${CARGO_TARGET_DIR:-target}/harbor")

need_harbor() {
	((EUID == 0)) || die "it takes root"
	need containerd containerd "Docker runs containers with it"
	need runc runc "containerd starts containers with it"
	need ip iproute2 "Docker has a network of its own"
	install_missing
	[[ -e $harbor_dir/installed ]] || install_harbor "$harbor_dir"
}

test_harbor() {
	need_harbor
	# Docker's network leads nowhere, so whatever cargo must fetch is fetched first.
	cargo test --locked --test e2e --no-run
	OLLIE_TEST_HARBOR=$harbor_dir scripts/support/docker "$harbor_dir" \
		cargo test --locked --offline --test e2e -- --ignored "${@:-containers::}"
}
