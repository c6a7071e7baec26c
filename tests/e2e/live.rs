//! The agent with a real ollama and a real model. `scripts/test --live` sets those up and runs these.

use std::time::Duration;

use crate::harness::Ollie;

/// A model this small sometimes fumbles, so it gets a few fresh sessions.
const TRIES: usize = 3;

fn creates_a_file_through(backend: &str) {
    let live = |name| std::env::var(name).expect("run this with scripts/test --live");
    let ollie = Ollie::new()
        .patience(Duration::from_secs(600))
        .env("OLLIE_BACKEND", backend)
        .env(&format!("OLLIE_{}_URL", backend.to_uppercase()), live("OLLIE_LIVE_URL"))
        .env("OLLIE_MODEL", live("OLLIE_LIVE_MODEL"))
        .up();
    let succeeded = (0..TRIES).any(|attempt| {
        ollie.session(&format!("name=s{attempt} agent=small"));
        let turn = ollie.spawn(&format!(
            "rm -f hello.txt
            cd $OLLIE/session/s{attempt}
            echo 'Create a file named hello.txt containing the word hello.' > prompt
            cat stream > /dev/null
            cat chat
            grep -q '^-> shell' chat
            cat reply > /dev/null
            grep -qi hello ~/project/hello.txt"
        ));
        let output = turn.wait();
        println!("{}{}", output.stdout, output.stderr);
        output.code == 0
    });
    assert!(succeeded, "no hello.txt and finished turn in {TRIES} sessions");
}

#[test]
#[ignore = "needs a real model: scripts/test --live"]
fn a_real_model_creates_a_file_through_ollamas_own_api() {
    creates_a_file_through("ollama");
}

#[test]
#[ignore = "needs a real model: scripts/test --live"]
fn a_real_model_creates_a_file_through_the_openai_api() {
    creates_a_file_through("openai");
}

#[test]
#[ignore = "needs a real model: scripts/test --live"]
fn a_real_model_creates_a_file_through_the_anthropic_api() {
    creates_a_file_through("anthropic");
}
