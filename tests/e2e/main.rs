//! End-to-end tests of the real binaries. Only the model is scripted.

mod backend;
mod cli;
mod confinement;
mod cost;
mod editors;
mod elevation;
mod guards;
mod harness;
mod live;
mod mcp;
mod model;
mod mux;
mod network;
mod oneshot;
mod protocol;
mod providers;
mod remote;
mod sandbox;
mod session;
mod skills;
mod srv;
mod stored;
mod subscriptions;
mod tools;
mod trial;
mod view;
