//! The commands of netfs's `ctl`.

use job::ask::Wish;
use rights::Grant;

pub enum Command {
    Grant(Vec<Grant>),
    Answer(String, Result<(), String>),
}

pub fn parse(line: &str) -> Result<Command, String> {
    let (verb, rest) = text::first_word(line);
    match &*verb.to_lowercase() {
        "allow" => rest
            .split_whitespace()
            .map(|host| host.parse().map(Grant::Host))
            .collect::<Result<_, _>>()
            .map(Command::Grant),
        "grant" => rest.split_terminator('\t').map(str::parse).collect::<Result<_, _>>().map(Command::Grant),
        "approve" if rest.starts_with("change ") => Ok(Command::Answer(rest.into(), Ok(()))),
        "refuse" => match rest.split_once('\t') {
            Some((name, cause)) => Ok(Command::Answer(name.into(), Err(cause.into()))),
            None => {
                let (host, cause) = text::first_word(rest);
                let wish = Wish::Grant(Grant::Host(host.parse()?));
                Ok(Command::Answer(
                    wish.name(),
                    Err(if cause.is_empty() { wish.unasked() } else { cause.into() }),
                ))
            }
        },
        _ => Err(format!(
            "unknown command {:?}; use allow, grant, refuse or approve",
            text::abridged(line, 80)
        )),
    }
}
