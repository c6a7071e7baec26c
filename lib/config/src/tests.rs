//! Edits of settings, from a table and generated. The seed is fixed.

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::{AgentLayer, Config, Edit, Exec, Key, Layers, Values};

fn values(text: &str) -> Values {
    Edit::parse(text).unwrap().values
}

fn agent_file(name: &str) -> Values {
    values(match name {
        "warm" => "temperature=1 model=big",
        "careful" => "sandbox=readonly maxSteps=5 topP=0.5",
        "far" => "backend=openai model=gpt exec=box",
        _ => "",
    })
}

fn edited(layers: &Layers, edit: &Edit) -> Layers {
    let file = edit.get(Key::Agent).map(|name| (name, agent_file(name)));
    let agent = file.as_ref().map(|(name, values)| AgentLayer { name, values });
    layers.edited(edit, agent, &values("backend=anthropic"))
}

fn after(writes: &[&str]) -> Layers {
    let fresh = Layers { user: values("backend=anthropic"), ..Layers::default() };
    writes.iter().fold(fresh, |layers, text| edited(&layers, &Edit::parse(text).unwrap()))
}

fn cfg(config: &Config) -> String {
    Key::ALL
        .iter()
        .fold("state=idle\n".into(), |all, &key| all + &text::pair(key.name(), config.shown(key)) + "\n")
}

#[test]
fn each_value_comes_from_the_highest_layer_that_has_one() {
    let table: &[(&[&str], &str)] = &[
        (&[], "backend=anthropic agent=default sandbox=default model="),
        (&["agent=warm temperature=0"], "temperature=0 model=big"),
        (&["agent=warm temperature=0", "temperature="], "temperature=1"),
        (&["temperature=0", "agent=warm"], "temperature=1"),
        (&["agent=warm", "agent=default"], "temperature= model="),
        (&["agent=warm", "temperature=1", "agent=default"], "temperature=1"),
        (&["agent=warm", "temperature=0", "agent=warm"], "temperature=0"),
        (&["agent=careful", "agent=default"], "sandbox=readonly maxSteps=5 topP="),
        (&["agent=careful", "agent=default", "maxSteps="], "maxSteps="),
        (&["agent=far", "agent=default"], "backend=anthropic model= exec=box"),
        (&["model=mine", "backend=OpenAI"], "backend=openai model="),
        (&["model=mine", "backend=anthropic"], "model=mine"),
        (&["model=mine backend=openai"], "model=mine"),
        (&["agent=warm backend=openai"], "model=big"),
        (&["agent=warm", "backend=openai"], "model="),
        (&["agent=warm", "backend=openai", "model="], "model=big"),
        (&["agent=far backend=ollama"], "backend=ollama model="),
        (&["maxCost=$2 maxSteps=3.0 CHECKPOINTS=Off"], "maxCost=2 maxSteps=3 checkpoints=off"),
    ];
    for (writes, expected) in table {
        let config = after(writes).resolve();
        values(expected)
            .iter()
            .for_each(|(key, value)| assert_eq!(config.shown(key), value, "{key} after {writes:?}"));
    }
}

#[test]
fn naming_a_default_means_the_same_as_leaving_it_out() {
    let named = after(&["exec=execfs checkpoints=on"]).resolve();
    let unnamed = after(&[]).resolve();
    assert_eq!((&named.exec, named.has_checkpoints), (&Exec::Local, true));
    Key::ALL.iter().for_each(|&key| assert_eq!(named.meaning(key), unnamed.meaning(key)));
}

#[test]
fn an_unfit_value_is_refused_with_what_is_wanted() {
    for (pair, cause) in [
        ("colour=red", "unknown key \"colour\"; the keys are backend model"),
        ("maxSteps=0", "maxSteps must be a whole number above 0"),
        ("topP=NaN", "topP must be a number from 0 to 1"),
        ("maxCost=$", "maxCost must be an amount in dollars"),
        ("sandbox=../x", "sandbox must be a name, not a path"),
        ("model=a\x1b[0m", "model must be one line"),
        ("checkpoints=maybe", "checkpoints must be one of on off"),
    ] {
        let refusal = Edit::parse(pair).unwrap_err();
        assert!(refusal.starts_with(cause), "{refusal}");
    }
}

#[test]
fn a_line_deleted_from_a_copy_asks_for_the_default() {
    let layers = after(&["topP=1 maxSteps=3"]);
    let replace = |text: &str| edited(&layers, &Edit::parse(text).unwrap().with_deletions()).resolve();
    let config = replace(&cfg(&layers.resolve()).replace("topP=1\n", ""));
    assert_eq!((config.params.top_p, config.max_steps), (None, Some(3)));
    assert_eq!(replace("topP=0").max_steps, Some(3));
}

fn writes() -> impl Strategy<Value = Vec<&'static str>> {
    const WRITES: &[&str] = &[
        "agent=default",
        "agent=warm",
        "agent=careful",
        "agent=far",
        "backend=openai",
        "backend=",
        "model=big",
        "model=",
        "temperature=1",
        "temperature=",
        "sandbox=net",
        "maxSteps=9",
        "agent=warm backend=ollama",
    ];
    vec(select(WRITES), 0..8)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(9), failure_persistence: None, ..Default::default() })]

    #[test]
    fn writing_cfg_back_changes_nothing_now_or_later(earlier in writes(), later in writes()) {
        let copy = cfg(&after(&earlier).resolve());
        let with = [&earlier[..], &[&copy], &later].concat();
        prop_assert_eq!(after(&with).resolve(), after(&[earlier, later].concat()).resolve());
    }

    #[test]
    fn a_copy_of_another_cfg_gives_each_of_its_values(own in writes(), other in writes()) {
        let wanted = after(&other).resolve();
        let copy = cfg(&wanted);
        // A line that was the same already asks for nothing, so it may follow the copy's agent at first.
        let copied = after(&[&own[..], &[&copy, &copy]].concat()).resolve();
        wanted.values().iter().for_each(|(key, value)| assert_eq!(copied.shown(key), value));
    }

    #[test]
    fn a_switch_to_an_agent_that_sets_no_limit_lifts_none(earlier in writes(), switch in select(&["agent=default", "agent=warm"][..])) {
        let before = after(&earlier).resolve();
        let switched = after(&[&earlier[..], &[switch]].concat()).resolve();
        for &key in Key::ALL.iter().filter(|key| key.lasts()) {
            prop_assert_eq!(switched.shown(key), before.shown(key));
        }
    }
}
