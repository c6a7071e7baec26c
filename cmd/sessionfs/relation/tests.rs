//! Rights, from tables and on generated edits. The seed is fixed.

use config::{Edit, Values};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::Relation::*;
use super::Ties;
use super::*;

fn edited(setup: &Setup, text: &str) -> Setup {
    let mut setup = setup.clone();
    setup.update(|layers| *layers = layers.edited(&Edit::parse(text).unwrap(), None, &Values::default()));
    setup.place.cwd = setup.config().cwd.clone().into();
    setup.bound = setup.place.clone();
    setup
}

fn parent() -> Setup {
    edited(&Setup::default(), "cwd=/p sandbox=mine maxSteps=10")
}

#[test]
fn a_session_is_a_child_or_a_peer_only_while_it_is_no_wider() {
    // The settings that differ from the agent's, and what it is as a descendant and as any other session.
    let table = [
        ("", Child, Peer),
        ("model=other maxSteps=3", Child, Peer),
        ("exec=execfs", Child, Peer),
        ("cwd=/p/sub", Child, Stranger),
        ("sandbox=readonly", Child, Stranger),
        ("cwd=/", Stranger, Stranger),
        ("cwd=/p2", Stranger, Stranger),
        ("sandbox=net", Stranger, Stranger),
        ("exec=far", Stranger, Stranger),
    ];
    for (text, descendant, other) in table {
        let its = edited(&parent(), text);
        let found = [true, false]
            .map(|is_descendant| relation(&parent(), &its, Ties { is_descendant, ..Ties::default() }));
        assert_eq!(found, [descendant, other], "{text}");
        assert_eq!(relation(&parent(), &its, Ties { is_linked: true, ..Ties::default() }), Peer, "{text}");
    }
}

#[test]
fn another_view_or_one_more_server_makes_a_stranger() {
    let mut viewed = parent();
    viewed.view = Some("other".into());
    let mut served = parent();
    served.rights.mcp.insert("wiki".into());
    assert_eq!(
        [&viewed, &served].map(|its| relation(
            &parent(),
            its,
            Ties { is_descendant: true, ..Ties::default() }
        )),
        [Stranger; 2]
    );
    assert_eq!(relation(&served, &parent(), Ties { is_descendant: true, ..Ties::default() }), Child);
}

#[test]
fn an_agent_moves_itself_and_narrows_its_children() {
    // The edit, and whether it may be made to the agent's own session and to a child.
    let table = [
        ("cwd=/p/sub", true, true),
        ("exec=execfs checkpoints=on maxSteps=10", true, true),
        ("model=other temperature=1", false, true),
        ("sandbox=readonly", false, true),
        ("maxSteps=9 maxCost=1", false, true),
        ("maxSteps=11", false, false),
        ("maxSteps=", false, false),
        ("sandbox=", false, false),
        ("checkpoints=off", false, false),
        ("path=/opt", false, false),
        ("backend=openai", false, false),
        ("exec=far", false, false),
    ];
    let mine = parent();
    for (text, own, child) in table {
        let new = edited(&mine, text);
        let found =
            [Own, Child].map(|whose| may_change(mine.config(), whose, mine.config(), new.config()).is_ok());
        assert_eq!(found, [own, child], "{text}");
    }
}

const EDITS: &[&str] = &[
    "sandbox=readonly",
    "sandbox=net",
    "sandbox=mine",
    "sandbox=",
    "maxSteps=5",
    "maxSteps=50",
    "maxSteps=",
    "maxCost=1",
    "maxCost=",
    "exec=far",
    "exec=execfs",
    "checkpoints=off",
    "model=other",
];

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(9), failure_persistence: None, ..Default::default() })]

    #[test]
    fn no_line_of_permitted_edits_widens_a_descendant(generations in vec(vec(select(EDITS), 0..5), 1..4)) {
        let root = parent();
        let mut last = root.clone();
        for edits in generations {
            let mine = last.clone();
            for text in edits {
                let new = edited(&last, text);
                if may_change(mine.config(), Child, last.config(), new.config()).is_ok() {
                    last = new;
                }
            }
        }
        prop_assert_eq!(relation(&root, &last, Ties { is_descendant: true, ..Ties::default() }), Child);
        prop_assert!(last.config().max_steps.is_some_and(|steps| steps <= 10) && last.config().has_checkpoints);
    }
}
