//! Builds `unpack.c` as a program, and keeps it small, since bash reads it a byte at a time.

fn main() {
    println!("cargo::rerun-if-changed=unpack.c");
    let program = std::path::Path::new(&std::env::var_os("OUT_DIR").expect("cargo sets it")).join("unpack");
    let mut command = std::process::Command::new(cc::Build::new().get_compiler().path());
    command.args([
        "-Os",
        "-s",
        "-fPIE",
        "-pie",
        "-nostartfiles",
        "-fno-stack-protector",
        "-U_FORTIFY_SOURCE",
    ]);
    command
        .args(["-Wl,-e,start,--hash-style=both,-z,norelro,-z,noseparate-code", "unpack.c", "-o"])
        .arg(program);
    assert!(command.status().is_ok_and(|status| status.success()), "this failed: {command:?}");
}
