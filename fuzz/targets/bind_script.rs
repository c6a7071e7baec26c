//! Bind scripts: a refused one changes nothing, and what `ns` then shows rebuilds the namespace.

#![no_main]

use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use namespace::{Changes, Namespace, Resolver};
use ninep::{Error, Node, NodeRef, Qid, Result, Stat};

/// A directory, with this many levels below it in which every name is another.
struct Levels(u8);

#[async_trait]
impl Node for Levels {
    fn qid(&self) -> Qid {
        Qid::new(Qid::DIR, self.0)
    }

    async fn stat(&self) -> Result<Stat> {
        Ok(Stat::new("", self.qid(), 0o755))
    }

    async fn walk(self: Arc<Self>, name: &str) -> Result<NodeRef> {
        Ok(Arc::new(Self(self.0.checked_sub(1).ok_or_else(|| Error::not_found(name))?)))
    }
}

/// Every server and variable exists, and the file `self` is this script.
struct World<'a>(&'a str);

#[async_trait]
impl Resolver for World<'_> {
    fn attach(&self, _server: &str, _aname: &str) -> Result<NodeRef> {
        Ok(Arc::new(Levels(2)))
    }

    fn variable(&self, name: &str) -> Option<String> {
        Some(format!("{name} 'x"))
    }

    async fn read(&self, script: &Path) -> Result<String> {
        Ok(if script.ends_with("self") { self.0 } else { "mount -a included /" }.into())
    }
}

/// The script of the namespace that `script` makes, and the refusal if there was one.
fn run(script: &str) -> (String, Result<()>) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let mut namespace = Namespace::new(Arc::new(Levels(0)), Changes::default());
    let outcome = runtime.block_on(namespace.run(&World(script), Path::new("ns"), script));
    (namespace.script(), outcome)
}

libfuzzer_sys::fuzz_target!(|script: &str| match run(script) {
    (shown, Ok(())) => assert_eq!(run(&shown), (shown, Ok(()))),
    (shown, Err(_)) => assert_eq!(shown, ""),
});
