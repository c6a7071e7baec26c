use std::path::Path;
use std::sync::Arc;

use async_trait::async_trait;
use ninep::{Error, Node, NodeRef, Qid, Result, Stat};
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::{Changes, Namespace, Resolver};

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

/// Every server exists, and so do `$HOME` and `$TWO`.
struct World;

#[async_trait]
impl Resolver for World {
    fn attach(&self, _server: &str, _aname: &str) -> Result<NodeRef> {
        Ok(Arc::new(Levels(2)))
    }

    fn variable(&self, name: &str) -> Option<String> {
        [("HOME", "/home"), ("TWO", "two words")].iter().find(|it| it.0 == name).map(|it| it.1.into())
    }

    async fn read(&self, _script: &Path) -> Result<String> {
        Ok("mount included /i".into())
    }
}

/// What `ns` shows after `script`, and the refusal if there was one.
fn run(script: &str) -> (String, Result<()>) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_time().build().unwrap();
    let mut namespace = Namespace::new(Arc::new(Levels(0)), Changes::default());
    let outcome = runtime.block_on(namespace.run(&World, Path::new("ns"), script));
    (namespace.script(), outcome)
}

#[test]
fn a_script_comes_to_its_plainest_form() {
    for (script, shown) in [
        ("MOUNT -c -a one //x/./y/..", "mount -ac one /x\n"),
        ("# why\rmount one /x\r\rmount two /y # and why", "mount one /x\nmount two /y\n"),
        ("mount ~/sock \"/$TWO\"", "mount /home/sock '/two words'\n"),
        ("mount ${TWO}s '/$TWO'", "mount 'two wordss' '/$TWO'\n"),
        ("mount one /x\nmount two /x", "mount two /x\n"),
        ("mount one /x\nmount -a two /x\nunmount one /x", "mount -a two /x\n"),
        ("mount one /x\nbind /x/d /y\nunmount /x", "mount one /x\nbind /x/d /y\nunmount /x\n"),
        (". other", "mount included /i\n"),
    ] {
        assert_eq!(run(script), (shown.into(), Ok(())), "{script:?}");
    }
}

#[test]
fn a_fault_is_named_with_its_line() {
    for (line, cause) in [
        ("mount one", "ns:2: usage: mount"),
        ("mount -ab one /", "ns:2: give -a or -b"),
        ("bind /$UNSET /y", "ns:2: $UNSET is not set"),
        ("bind /x/1/2/3 /y", "ns:2: /x/1/2/3"),
        ("mount 'one /y", "ns:2: a quote is never closed"),
        ("unmount /y", "ns:2: nothing is mounted on /y"),
    ] {
        let refusal = run(&format!("mount one /x\r{line}")).1.unwrap_err();
        assert!(refusal.detail.starts_with(cause), "{refusal}");
    }
}

fn line() -> impl Strategy<Value = String> {
    let verb = select(
        &[
            "mount one",
            "mount -a two",
            "mount -bc 'a b'",
            "mount -r one",
            "bind /x",
            "bind -a /x/y",
            "unmount",
            "unmount one",
        ][..],
    );
    (verb, select(&["/", "/x", "/x/y", "/z", "'/it'\\''s'"][..]))
        .prop_map(|(verb, old)| format!("{verb} {old}\n"))
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(9), failure_persistence: None, ..Default::default() })]

    #[test]
    fn ns_rebuilds_the_namespace_and_a_refused_script_changes_nothing(lines in prop::collection::vec(line(), 0..7)) {
        match run(&lines.concat()) {
            (shown, Ok(())) => prop_assert_eq!(run(&shown), (shown, Ok(()))),
            (shown, Err(_)) => prop_assert_eq!(shown, ""),
        }
    }
}
