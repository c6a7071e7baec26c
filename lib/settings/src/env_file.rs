//! The env file: `KEY=VALUE` a line, as people type it.

use std::collections::BTreeMap;

type Vars = BTreeMap<String, String>;

/// Linux starts no program that is given a longer variable.
const MAX_VALUE: usize = 128 << 10;

const CURLY: [char; 8] = ['“', '”', '‘', '’', '„', '‚', '«', '»'];

/// A fault is a line number and a cause. It never quotes the line, which may hold a key.
pub(crate) fn parse(text: &str, environment: &Vars) -> Result<Vars, (usize, String)> {
    let mut vars = Vars::new();
    for (number, line) in text::lines(text) {
        let (name, value) = split(line).ok_or((number, "expected KEY=VALUE".into()))?;
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            return Err((number, "a name holds only letters, digits and _".into()));
        }
        let lookup = |name: &str| environment.get(name).or(vars.get(name)).cloned();
        let value = interpret(value, lookup).map_err(|cause| (number, cause.into()))?;
        let what = if crate::is_secret(&name) && name.contains("KEY") { "key" } else { "value" };
        if value.starts_with(CURLY) || crate::is_model_key(&name) && value.contains(CURLY) {
            return Err((
                number,
                format!("the {what} of {name} is in curly quotes; use straight ones, or none"),
            ));
        }
        if crate::is_model_key(&name) && value.contains(text::is_hidden) {
            return Err((number, format!("the {what} of {name} holds an invisible character")));
        }
        vars.insert(name, value);
    }
    Ok(vars)
}

fn split(line: &str) -> Option<(String, &str)> {
    let line = match text::first_word(line) {
        (word, rest) if word.eq_ignore_ascii_case("export") => rest,
        _ => line,
    };
    line.split_once('=').map(|(name, value)| (name.trim().to_uppercase(), value))
}

/// The file's `text` with `name` set to `value`, which holds no single quote, or else unset. Comments stay.
pub fn assigned(text: &str, name: &str, value: Option<&str>) -> String {
    let assignment = value.map(|value| format!("{name}='{value}'"));
    let mut is_found = false;
    let edit = |line: &str| {
        let Some((_, old)) = split(line).filter(|(found, _)| found == name) else {
            return Some(line.to_owned());
        };
        is_found = true;
        let comment =
            [" #", "\t#"].iter().filter_map(|mark| old.find(mark)).min().map_or("", |at| &old[at..]);
        let line = format!("{}{comment}", assignment.as_deref().unwrap_or_default());
        Some(line.trim_start().to_owned()).filter(|line| !line.is_empty())
    };
    let lines: Vec<_> = text.lines().flat_map(|line| line.split('\r')).filter_map(edit).collect();
    lines.into_iter().chain(assignment.filter(|_| !is_found)).map(|line| line + "\n").collect()
}

/// As in a shell, single quotes keep a value literal, and ` #` outside quotes starts a comment.
fn interpret(value: &str, lookup: impl Fn(&str) -> Option<String>) -> Result<String, &'static str> {
    const UNCLOSED: &str = "the quote is never closed";
    let start = value.trim_start();
    if let Some(literal) = start.strip_prefix('\'') {
        return passable(literal.split_once('\'').ok_or(UNCLOSED)?.0);
    }
    let value = match start.strip_prefix('"') {
        Some(quoted) => quoted.split_once('"').ok_or(UNCLOSED)?.0,
        None => [" #", "\t#"].iter().fold(value, |it, mark| it.split(mark).next().unwrap_or(it)).trim(),
    };
    substitute(value, lookup("HOME").as_deref(), &lookup)
}

/// `value` with `~` and its variables expanded, if a program can be given that. An unset one is empty.
pub fn substitute(
    value: &str,
    home: Option<&str>,
    lookup: impl Fn(&str) -> Option<String>,
) -> Result<String, &'static str> {
    // Each line of `A=$A$A` doubles it, so expansion stops as soon as the value is too long.
    let mut added = 0;
    let variable = |name: &str| {
        let found = if added > MAX_VALUE { String::new() } else { lookup(name).unwrap_or_default() };
        added += found.len();
        Some(found)
    };
    passable(&shellexpand::full_with_context_no_errors(value, || home, variable))
}

fn passable(value: &str) -> Result<String, &'static str> {
    match value {
        _ if value.len() > MAX_VALUE => Err("a value holds at most 128 KiB"),
        _ if value.contains('\0') => Err("a value cannot hold a NUL character"),
        _ => Ok(value.to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn value_of_a(text: &str) -> Result<String, (usize, String)> {
        let environment = Vars::from([("HOME".into(), "/home/u".into())]);
        parse(text, &environment).map(|vars| vars["A"].clone())
    }

    #[test]
    fn lines_are_read_as_people_type_them() {
        for line in ["A=x y", "export A=\"x y\"", "  a = 'x y'  # why", "A=x y # why", "B=x\n\nA=${B} y"] {
            assert_eq!(value_of_a(line).unwrap(), "x y", "{line}");
        }
        assert_eq!(value_of_a("A=x\rB=y\r").unwrap(), "x");
        assert_eq!(value_of_a("A=~/a#b").unwrap(), "/home/u/a#b");
        assert_eq!(value_of_a("A='$HOME'").unwrap(), "$HOME");
    }

    #[test]
    fn a_bad_line_is_named_but_not_quoted() {
        assert_eq!(value_of_a("A=1\nsk-secret"), Err((2, "expected KEY=VALUE".into())));
        assert_eq!(value_of_a("A=\"sk-secret"), Err((1, "the quote is never closed".into())));
    }

    #[test]
    fn a_key_that_a_word_processor_has_touched_is_blamed() {
        for key in ["“sk-1”", "\"‘sk-1’\"", "sk-1”", "sk-\u{200b}1"] {
            let (line, cause) = value_of_a(&format!("A=1\nOPENAI_API_KEY={key}")).unwrap_err();
            assert!(
                line == 2 && cause.starts_with("the key of OPENAI_API_KEY") && !cause.contains("sk-"),
                "{cause}"
            );
        }
    }

    #[test]
    fn an_assignment_replaces_only_its_own_lines() {
        assert_eq!(
            assigned("# A=0\nexport a = 1 # work\nB=2", "A", Some("$3")),
            "# A=0\nA='$3' # work\nB=2\n"
        );
        assert_eq!(assigned("A=1\nB=2\n", "A", None), "B=2\n");
    }

    #[test]
    fn a_value_that_no_program_could_be_given_is_refused() {
        let doubling = format!("A=x\n{}", "A=$A$A\n".repeat(20));
        assert_eq!(value_of_a(&doubling), Err((19, "a value holds at most 128 KiB".into())));
        assert_eq!(value_of_a("A='\0'"), Err((1, "a value cannot hold a NUL character".into())));
    }
}
