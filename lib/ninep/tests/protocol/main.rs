//! The library through real sockets: its server against bare messages, and its client against its server.

mod client;
mod kinds;
mod peer;
mod sample;
mod server;
