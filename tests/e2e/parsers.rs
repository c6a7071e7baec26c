//! The checks of the fuzz targets, on seeded mutations of their seeds. `OLLIE_FUZZ_INPUTS` is how many each gets.

#[path = "../../fuzz/checks.rs"]
mod checks;

use fastrand::Rng;

const AWKWARD: &str = "\"'`\\#/*(){}[]<>,;:=$|&@~.-+ \t\r\n\0\x1b09é内“\u{a0}\u{feff}";

/// Makes a few edits to `seed`: each drops a piece, repeats a piece elsewhere, or adds a character that means something.
fn mutated(seed: &[char], random: &mut Rng) -> String {
    let mut text = seed.to_vec();
    for _ in 0..random.usize(..6) {
        let at = random.usize(..=text.len());
        let length = if random.bool() { 1 } else { random.usize(..40) };
        match random.u8(..3) {
            0 => drop(text.drain(at..text.len().min(at + length))),
            1 => drop(text.splice(at..at, seed[random.usize(..seed.len())..].iter().copied().take(length))),
            _ => text.insert(at, random.choice(Vec::from_iter(AWKWARD.chars())).unwrap()),
        }
    }
    String::from_iter(text)
}

fn feed(check: fn(&str), seed: &str) {
    let inputs = std::env::var("OLLIE_FUZZ_INPUTS").map_or(300, |count| count.parse().unwrap());
    let (seed, mut random) = (Vec::from_iter(seed.chars()), Rng::with_seed(1));
    for _ in 0..inputs {
        let input = mutated(&seed, &mut random);
        assert!(std::panic::catch_unwind(|| check(&input)).is_ok(), "the input was {input:?}");
    }
}

macro_rules! fed {
    ($($name:ident)*) => {$(
        #[test]
        fn $name() {
            feed(checks::$name, include_str!(concat!("../../fuzz/seeds/", stringify!($name))));
        }
    )*};
}

fed! {
    call_pattern codex_rules context grant_lines hook_answer hook_settings imports job_control patch selection
    shell_command signed_object ssh_arguments terminal typed_json
}
