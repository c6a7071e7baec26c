//! The env file: `KEY=VALUE` a line, as people type it.

use std::collections::BTreeMap;

type Vars = BTreeMap<String, String>;

/// A fault is a line number and a cause. It never quotes the line, which may hold a key.
pub(crate) fn parse(text: &str, environment: &Vars) -> Result<Vars, (usize, &'static str)> {
    let mut vars = Vars::new();
    for (number, line) in text::lines(&text.replace('\r', "\n")) {
        let line = match text::first_word(line) {
            (word, rest) if word.eq_ignore_ascii_case("export") => rest,
            _ => line,
        };
        let (name, value) = line.split_once('=').ok_or((number, "expected KEY=VALUE"))?;
        let name = name.trim().to_uppercase();
        if name.is_empty() || !name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_') {
            return Err((number, "a name holds only letters, digits and _"));
        }
        let lookup = |name: &str| environment.get(name).or(vars.get(name)).cloned();
        let value = interpret(value, lookup).ok_or((number, "the quote is never closed"))?;
        vars.insert(name, value);
    }
    Ok(vars)
}

/// As in a shell, single quotes keep a value literal, and ` #` outside quotes starts a comment.
fn interpret(value: &str, lookup: impl Fn(&str) -> Option<String>) -> Option<String> {
    let start = value.trim_start();
    if let Some(literal) = start.strip_prefix('\'') {
        return Some(literal.split_once('\'')?.0.to_owned());
    }
    let value = match start.strip_prefix('"') {
        Some(quoted) => quoted.split_once('"')?.0,
        None => value.split(" #").next()?.split("\t#").next()?.trim(),
    };
    let variable = |name: &str| Some(lookup(name).unwrap_or_default());
    Some(shellexpand::full_with_context_no_errors(value, || lookup("HOME"), variable).into_owned())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn value_of_a(text: &str) -> Result<String, (usize, &'static str)> {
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
        assert_eq!(value_of_a("A=1\nsk-secret"), Err((2, "expected KEY=VALUE")));
        assert_eq!(value_of_a("A=\"sk-secret"), Err((1, "the quote is never closed")));
    }
}
