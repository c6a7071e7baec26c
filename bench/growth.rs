//! Time and memory at ten times the usual size.

use std::fs;
use std::path::PathBuf;
use std::time::Duration;

use crate::figure::{Amount, Figure, median, time};
use crate::model::say;
use crate::rig::{Rig, turn};

/// Linear, with a fifth to spare for noise.
const MOST: Option<f64> = Some(12.0);

type Work = fn(&Rig, usize) -> Duration;

/// What is measured at ten times the size, what that is held against, the usual size, and the work.
const SIZES: [(&str, &str, usize, Work); 5] = [
    ("make and list 10,000 sessions", "1,000", 1000, sessions),
    ("a turn after 1,000 turns of 4 KB", "after 100", 100, history),
    ("a prompt of 5 MB", "500 KB", 500_000, prompt),
    ("a command that prints 100 MB", "10 MB", 10_000_000, output),
    ("a turn with 1,000 skills", "100", 100, skills),
];

pub fn all() -> Vec<Figure> {
    let figures = |(measure, usual, size, work): (&str, _, usize, Work)| {
        let [large, small] = [10 * size, size].map(|size| {
            let rig = Rig::start();
            rig.model.window(100_000_000).respond(|_| say("Yes."));
            turn(&rig.new_session(""), "Ready?");
            let before = rig.peak();
            (work(&rig, size), Amount::Bytes(rig.peak() - before))
        });
        let memory = Figure {
            measure: "… and the rise in peak memory".into(),
            ollie: large.1,
            baseline: (usual, small.1),
            most: MOST,
        };
        [Figure::of_times(measure, usual, [large.0, small.0], MOST), memory]
    };
    SIZES.into_iter().flat_map(figures).collect()
}

fn typical(work: impl Fn() -> Duration) -> Duration {
    median((0..7).map(|_| work()).collect())
}

fn sessions(rig: &Rig, count: usize) -> Duration {
    time(|| {
        (0..count).for_each(|_| drop(rig.new_session("")));
        assert!(fs::read_dir(rig.sessions()).unwrap().count() > count);
    })
}

/// Taking every turn would be quadratic work for the model, so one is repeated in the journal.
pub fn long_session(rig: &Rig, turns: usize) -> PathBuf {
    let session = rig.new_session("name=long");
    turn(&session, &"word ".repeat(800));
    rig.sh(&format!(
        r#"cd $XDG_STATE_HOME/ollie/sessions/$(ls $XDG_STATE_HOME/ollie/sessions | tail -n 1)
        one=$(sed -n '/"type":"prompt"/,$p' journal)
        for _ in $(seq 2 {turns}); do echo "$one"; done >> journal"#
    ));
    rig.kill9("sessionfs");
    session
}

fn history(rig: &Rig, turns: usize) -> Duration {
    let session = long_session(rig, turns);
    let taken = typical(|| time(|| assert_eq!(turn(&session, "And now?"), "Yes.\n")));
    assert!(rig.model.requests().last().unwrap().messages.len() > 2 * turns);
    taken
}

fn prompt(rig: &Rig, bytes: usize) -> Duration {
    let text = "word ".repeat(bytes / 5);
    typical(|| {
        let session = rig.new_session("");
        time(|| assert_eq!(turn(&session, &text), "Yes.\n"))
    })
}

fn output(rig: &Rig, bytes: usize) -> Duration {
    rig.call_shell(&format!("yes | head -c {bytes}; echo end"));
    let session = rig.new_session("checkpoints=off");
    typical(|| time(|| assert!(turn(&session, "Print.").contains("y\nend\n"))))
}

fn skills(rig: &Rig, count: usize) -> Duration {
    for number in 0..count {
        let dir = rig.settings().config_dir().join(format!("skills/skill-{number}"));
        let about = "Does one thing well. ".repeat(20);
        fs::create_dir_all(&dir).unwrap();
        fs::write(
            dir.join("SKILL.md"),
            format!("---\nname: skill-{number}\ndescription: {about}\n---\nDo it.\n"),
        )
        .unwrap();
    }
    let session = rig.new_session("");
    let taken = typical(|| time(|| assert_eq!(turn(&session, "Which?"), "Yes.\n")));
    assert_eq!(rig.model.requests().last().unwrap().system.matches("- skill-").count(), count);
    taken
}
