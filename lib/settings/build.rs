//! Cargo does not otherwise notice a change to the embedded directories.

fn main() {
    for dir in ["rc", "prompts", "scripts/s", "scripts/t", "scripts/x"] {
        println!("cargo::rerun-if-changed=../../{dir}");
    }
}
