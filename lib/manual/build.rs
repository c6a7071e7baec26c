//! Cargo does not otherwise notice a new page. No library depends on this one, so none is rebuilt.

fn main() {
    println!("cargo::rerun-if-changed=../../docs");
}
