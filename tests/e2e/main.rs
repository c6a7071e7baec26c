//! End-to-end tests of the real binaries. Only the model is scripted.

mod harness;
mod model;
