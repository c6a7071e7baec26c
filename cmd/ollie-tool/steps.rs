//! `execute_code`: code and tools, one after another.

use std::io::{Seek, Write};
use std::process::Command;

use anyhow::{Context, Error, Result, bail, ensure};
use serde::Deserialize;
use serde_json::Value;
use tempfile::NamedTempFile;
use tool::Invocation;

use crate::disk;

/// Each interpreter, and what its language is called.
const LANGUAGES: [(&str, &[&str]); 7] = [
    ("bash", &["bash", "shell", ""]),
    ("sh", &["sh"]),
    ("python3", &["python", "python3", "py"]),
    ("node", &["javascript", "js", "node"]),
    ("perl", &["perl"]),
    ("ruby", &["ruby"]),
    ("lua", &["lua"]),
];

#[derive(Deserialize)]
pub struct Steps {
    steps: Vec<Value>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "{code, language} or {tool, args}")]
struct Step {
    code: Option<String>,
    language: Option<String>,
    tool: Option<String>,
    #[serde(default)]
    args: Value,
}

struct Ready {
    command: Command,
    /// The file that holds its code, which must outlive it.
    _source: Option<NamedTempFile>,
}

/// Every step is checked before the first runs, so that a slip in a late one leaves nothing half done.
pub fn execute(Steps { steps }: Steps) -> Result<()> {
    ensure!(!steps.is_empty(), "there are no steps");
    let total = steps.len();
    let label = |number: usize| format!("step {number} of {total}");
    let ready = (1..).zip(steps).map(|(number, step)| prepare(step).with_context(|| label(number)));
    for (number, mut step) in (1..).zip(ready.collect::<Result<Vec<_>>>()?) {
        let status = step.command.status();
        let status = status
            .with_context(|| format!("{}: cannot run {:?}", label(number), step.command.get_program()))?;
        ensure!(status.success(), "{} failed ({status})", label(number));
    }
    Ok(())
}

fn prepare(step: Value) -> Result<Ready> {
    let step: Step = serde_json::from_value(step)?;
    let (mut ready, Invocation { args, stdin }) = match (step.code, step.tool) {
        (Some(code), None) => (interpret(&step.language.unwrap_or_default(), &code)?, words(&step.args)?),
        (None, Some(name)) => tool(&name, &step.args)?,
        _ => bail!("give either code or tool"),
    };
    let mut input = tempfile::tempfile()?;
    input.write_all(stdin.as_bytes())?;
    input.rewind()?;
    ready.command.args(args).stdin(input);
    Ok(ready)
}

fn interpret(language: &str, code: &str) -> Result<Ready> {
    let language = language.trim().to_lowercase();
    let Some((program, _)) = LANGUAGES.iter().find(|(_, names)| names.contains(&language.as_str())) else {
        bail!("{language:?} is not one of {}", LANGUAGES.map(|(_, names)| names[0]).join(", "));
    };
    let mut source = NamedTempFile::with_prefix("step")?;
    source.write_all(code.as_bytes())?;
    let mut command = Command::new(program);
    command.arg(source.path());
    if *program == "python3" && std::env::var_os("PYTHONPATH").is_none() {
        // The code is elsewhere, but means the project's modules.
        command.env("PYTHONPATH", ".");
    }
    Ok(Ready { command, _source: Some(source) })
}

fn tool(name: &str, args: &Value) -> Result<(Ready, Invocation)> {
    ensure!(!name.contains('/'), "a tool's name has no slash");
    let (script, ready) = match crate::mount() {
        Ok(mount) => {
            let path = mount.join("t").join(name);
            let script = disk::load(&path).with_context(|| format!("t/{name}"))?;
            (text::typed(&script), Ready { command: Command::new(path), _source: None })
        }
        Err(_) => {
            let script = crate::shipped_script(name)?;
            (script.to_owned(), interpret("bash", script)?)
        }
    };
    let invocation = match args {
        Value::Object(_) => crate::header(name, &script)?.invocation(args).map_err(Error::msg)?,
        _ => words(args)?,
    };
    Ok((ready, invocation))
}

fn words(args: &Value) -> Result<Invocation> {
    let word = |value: &Value| value.as_str().map_or_else(|| value.to_string(), Into::into);
    let args = match args {
        Value::Null => Vec::new(),
        Value::Array(items) => items.iter().map(word).collect(),
        _ => bail!("args must be a list"),
    };
    Ok(Invocation { args, stdin: String::new() })
}
