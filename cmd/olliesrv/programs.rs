//! The table of servers.

/// The name under which the whole namespace is posted.
pub const NAMESPACE: &str = "ollie";

/// They start side by side, and stop from last to first.
pub const SERVERS: &[Program] = &[
    Program { holds_proxies: true, ..Program::named("execfs") },
    Program::named("elevated"),
    Program { holds_keys: true, ..Program::named("backendfs") },
    Program::named("toolfs"),
    Program::named("mcpfs"),
    Program::named("skillfs"),
    Program::named("dirfs"),
    Program::named("snapfs"),
    Program { knows_mount: true, ..Program::named("sessionfs") },
    Program { posts: NAMESPACE, knows_mount: true, ..Program::named("muxfs") },
];

pub struct Program {
    pub name: &'static str,
    /// The name of its socket.
    pub posts: &'static str,
    pub holds_keys: bool,
    /// It is told of the proxies, whose URLs may hold a password.
    pub holds_proxies: bool,
    /// It is told where the namespace is mounted, if that is anywhere.
    pub knows_mount: bool,
}

impl Program {
    const fn named(name: &'static str) -> Self {
        Self { name, posts: name, holds_keys: false, holds_proxies: false, knows_mount: false }
    }
}
