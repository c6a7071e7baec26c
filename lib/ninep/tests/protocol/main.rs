//! The library through real sockets: its server against bare messages, and its client against its server.

mod client;
mod codec;
mod kept;
mod kinds;
mod linux;
mod peer;
mod sample;
mod server;
