//! The YAML between the `---` lines at the top of a skill.

use serde::Deserialize;

/// How much of a file is searched for it.
pub const LIMIT: usize = 64 << 10;

/// A line of the file, and what is wrong there.
type Fault = (u64, String);

/// The other fields are for other agents, or for the model when it reads the skill.
#[derive(Deserialize)]
struct Fields {
    #[serde(alias = "Description", alias = "DESCRIPTION")]
    description: Option<String>,
}

/// The description, as one line of plain text.
pub fn description(head: &str) -> Result<String, Fault> {
    // Text pasted from a web page has no-break spaces, which YAML does not take for indentation.
    let head = head.replace('\u{a0}', " ").replace('\r', "\n");
    let lines: Vec<&str> = head.lines().map(str::trim_end).collect();
    let start = lines.iter().position(|line| !line.is_empty()).unwrap_or(0);
    let opening = start as u64 + 1;
    let Some(margin) =
        lines.get(start).and_then(|line| line.strip_suffix("---")).filter(|rest| rest.trim().is_empty())
    else {
        return Err((opening, "a skill starts with ---, a description: line, and --- again".into()));
    };
    let rest: Vec<&str> =
        lines[start + 1..].iter().map(|line| line.strip_prefix(margin).unwrap_or(line)).collect();
    let length = rest.iter().position(|line| *line == "---");
    let yaml =
        &rest[..length.ok_or((opening, format!("no --- closes this one within {} KiB", LIMIT >> 10)))?];

    let parse = |yaml: String| serde_saphyr::from_str::<Option<Fields>>(&yaml);
    let fields =
        parse(yaml.join("\n")).or_else(|_| parse(yaml.iter().map(|line| mended(line) + "\n").collect()));
    let fields = fields.map_err(|error| {
        let cause = error.without_snippet().to_string();
        // The parser's own position counts from the start of the YAML, not of the file.
        let cause = cause.rsplit_once(" at line ").map_or(&*cause, |(cause, _)| cause);
        (opening + error.location().map_or(0, |place| place.line()), cause.to_owned())
    })?;
    let description = text::plain(&fields.and_then(|fields| fields.description).unwrap_or_default());
    match description.split_whitespace().collect::<Vec<_>>() {
        words if words.is_empty() => Err((opening, "the description is missing or empty".into())),
        words => Ok(words.join(" ")),
    }
}

/// Quotes the values that are not YAML, but that other agents accept and so published skills have:
/// `description: Use when: asked` and `argument-hint: [file] [line]`.
fn mended(line: &str) -> String {
    let is_prose = |value: &str| value.starts_with(|c: char| c.is_alphanumeric() || c == '`');
    match line.split_once(": ").map(|(key, value)| (key, value.trim())) {
        Some((key, value))
            if key == "argument-hint"
                || key.starts_with(char::is_alphabetic)
                    && is_prose(value)
                    && (value.contains(": ") || value.ends_with(':') || value.starts_with('`')) =>
        {
            format!("{key}: '{}'", value.replace('\'', "''"))
        }
        _ => line.to_owned(),
    }
}
