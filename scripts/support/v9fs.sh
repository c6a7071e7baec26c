# shellcheck shell=bash
# scripts/test --v9fs: a guest for qemu with Debian's kernel, since the machine's own may have no v9fs and
# mounting it takes root. The kernel is unpacked, not installed. Needs install.sh.

# In the order of loading. A kernel may have some built in.
guest_modules=(virtio_ring virtio virtio_pci_legacy_dev virtio_pci_modern_dev virtio_pci virtio_console
	netfs fscache 9pnet 9pnet_fd 9p)

# make_guest DIR: leaves there vmlinuz and root/, which lacks only its init.
make_guest() {
	local dir=$1 package module file
	package=$(apt-cache depends linux-image-amd64 | awk '/Depends: linux-image/ { print $2; exit }')
	[[ $package ]] || die "apt knows no linux-image-amd64; this test needs Debian on x86-64, and apt-get update"
	say "unpacking $package and busybox-static into $dir: they are the guest"
	rm -rf "$dir"
	mkdir -p "$dir"/{unpacked,root/bin,root/modules}
	(cd "$dir/unpacked" && apt-get download -qq "$package" busybox-static)
	for file in "$dir"/unpacked/*.deb; do
		dpkg-deb -x "$file" "$dir/unpacked"
	done
	find "$dir/unpacked" -type f -path '*/bin/busybox' -exec cp {} "$dir/root/bin" \;
	for module in "${guest_modules[@]}"; do
		file=$(find "$dir/unpacked" -name "$module.ko*" -print -quit)
		if [[ $file ]]; then
			cp "$file" "$dir/root/modules"
			echo "${file##*/}" >>"$dir/root/modules/order"
		fi
	done
	mv "$dir"/unpacked/boot/vmlinuz-* "$dir/vmlinuz"
	rm -rf "$dir/unpacked"
}

test_v9fs() {
	local dir=${CARGO_TARGET_DIR:-target}/v9fs
	have apt-get || die "--v9fs takes its kernel from Debian, with apt-get"
	need qemu-system-x86_64 qemu-system-x86 "it runs a kernel that has v9fs"
	install_missing
	[[ -e $dir/vmlinuz ]] || make_guest "$dir"
	cargo test --locked --test e2e v9fs:: -- --ignored "$@"
}
