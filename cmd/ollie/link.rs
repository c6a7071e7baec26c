//! The root package's build script.

/// An executable that may load at any address is patched by each process that runs it, which then holds
/// a megabyte that no other can share. The libraries, heap and stack still lie at random.
fn main() {
    println!("cargo::rerun-if-changed=cmd/ollie/link.rs");
    if std::env::var("CARGO_CFG_TARGET_ENV").is_ok_and(|env| env == "gnu") {
        println!("cargo::rustc-link-arg-bin=ollie=-no-pie");
    }
}
