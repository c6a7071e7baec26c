//! The bind language: from text to commands, and back.

use std::fmt;
use std::iter::{Peekable, from_fn};
use std::path::Path;
use std::str::Chars;

use ninep::{Error, Result};

use crate::{LINE_WAIT, MAX_COMMANDS, MAX_NESTING, Resolver};

const MAX_DEPTH: usize = 32;
const MAX_NAME: usize = 255;

/// Paths are lists of names from the root.
#[derive(Debug, PartialEq)]
pub enum Command {
    Bind { flags: Flags, source: Source, old: Vec<String> },
    Unmount { new: Option<String>, old: Vec<String> },
}

#[derive(Clone, Debug, PartialEq)]
pub enum Source {
    Server { name: String, aname: String },
    Path(Vec<String>),
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Flags {
    pub order: Order,
    pub creates: bool,
    pub read_only: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Order {
    #[default]
    Replace,
    Before,
    After,
}

/// Adds the commands of `script` and of the files that it includes, each with its `FILE:LINE`.
pub async fn gather(
    resolver: &dyn Resolver,
    file: &Path,
    script: &str,
    nesting: usize,
    commands: &mut Vec<(String, Command)>,
) -> Result<()> {
    for (number, line) in text::lines(script).collect::<Vec<_>>() {
        let place = format!("{}:{number}", file.display());
        let here = |error: Error| error.about(&place);
        match &words(line, resolver).map_err(here)?[..] {
            [dot, included] if dot == "." => {
                if nesting == MAX_NESTING {
                    return Err(here(Error::new(libc::ELOOP, format!("includes nest {MAX_NESTING} deep"))));
                }
                let included = file.parent().unwrap_or(file).join(included);
                let script = tokio::time::timeout(LINE_WAIT, resolver.read(&included)).await;
                let script = script.unwrap_or_else(|_| Err(Error::failed("reading it does not end")));
                let script = script.map_err(|error| here(error.about(included.display())))?;
                Box::pin(gather(resolver, &included, &script, nesting + 1, commands)).await?;
            }
            _ if commands.len() == MAX_COMMANDS => {
                return Err(here(Error::too_large(format!("a script holds {MAX_COMMANDS} commands"))));
            }
            [verb, rest @ ..] => commands.push((place.clone(), parse(verb, rest).map_err(here)?)),
            [] => {}
        }
    }
    Ok(())
}

fn parse(verb: &str, words: &[String]) -> Result<Command> {
    let (options, operands) = words.split_at(words.iter().take_while(|word| word.starts_with('-')).count());
    let bind = |source, old: &str| Ok(Command::Bind { flags: flags(options)?, source, old: path(old)? });
    let usage = |form| Err(Error::invalid(format!("usage: {form}")));
    match (verb.to_lowercase().as_str(), operands) {
        ("mount", [name, old, aname @ ..]) if aname.len() <= 1 && !name.is_empty() => {
            bind(Source::Server { name: name.clone(), aname: aname.concat() }, old)
        }
        ("bind", [new, old]) => bind(Source::Path(path(new)?), old),
        ("unmount", [new @ .., old]) if new.len() <= 1 && options.is_empty() => {
            Ok(Command::Unmount { new: new.first().cloned(), old: path(old)? })
        }
        ("mount", _) => usage("mount [-abcr] SERVER OLD [ANAME]"),
        ("bind", _) => usage("bind [-abcr] NEW OLD"),
        ("unmount", _) => usage("unmount [NEW] OLD"),
        (".", _) => usage(". FILE"),
        _ => Err(Error::invalid(format!("{:?} is not mount, bind, unmount or .", text::abridged(verb, 80)))),
    }
}

fn flags(options: &[String]) -> Result<Flags> {
    let mut flags = Flags::default();
    for letter in options.iter().flat_map(|option| option.chars().skip(1)) {
        match (letter, flags.order) {
            ('a', Order::Before) | ('b', Order::After) => {
                return Err(Error::invalid("give -a or -b, not both"));
            }
            ('a', _) => flags.order = Order::After,
            ('b', _) => flags.order = Order::Before,
            ('c', _) => flags.creates = true,
            ('r', _) => flags.read_only = true,
            _ => return Err(Error::invalid(format!("-{} is not -a, -b, -c or -r", letter.escape_debug()))),
        }
    }
    Ok(flags)
}

fn path(word: &str) -> Result<Vec<String>> {
    if word.is_empty() {
        return Err(Error::invalid("a path is empty"));
    }
    let mut names = Vec::new();
    for name in word.split('/') {
        match name {
            "" | "." => {}
            ".." => drop(names.pop()),
            _ if name.len() > MAX_NAME || names.len() == MAX_DEPTH => {
                let limit = format!("a path holds {MAX_DEPTH} names of {MAX_NAME} bytes");
                return Err(Error::new(libc::ENAMETOOLONG, limit));
            }
            _ => names.push(name.to_owned()),
        }
    }
    Ok(names)
}

pub fn shown(path: &[String]) -> String {
    format!("/{}", path.join("/"))
}

/// Splits a line as a shell would, except that a variable's value is never split.
fn words(line: &str, resolver: &dyn Resolver) -> Result<Vec<String>> {
    let mut words = Vec::new();
    let mut word = None::<String>;
    let mut quote = None;
    let mut rest = line.chars().peekable();
    while let Some(c) = rest.next() {
        match (quote, c) {
            (None, '#') if word.is_none() => break,
            (None, _) if c.is_whitespace() => words.extend(word.take()),
            (None, '~') if word.is_none() && rest.peek() == Some(&'/') => {
                word = Some(value("HOME", resolver)?)
            }
            (None, '\'' | '"') => (quote, word) = (Some(c), Some(word.unwrap_or_default())),
            (Some(open), _) if c == open => quote = None,
            (None | Some('"'), '\\') => word.get_or_insert_default().push(rest.next().unwrap_or(c)),
            (None | Some('"'), '$') => {
                *word.get_or_insert_default() += &value(&variable(&mut rest)?, resolver)?
            }
            _ => word.get_or_insert_default().push(c),
        }
    }
    words.extend(word);
    if quote.is_some() {
        return Err(Error::invalid("a quote is never closed"));
    }
    if words.iter().any(|word| word.contains(char::is_control)) {
        return Err(Error::invalid("a word holds a control character"));
    }
    Ok(words)
}

/// Takes the `NAME` or `{NAME}` that follows a dollar sign.
fn variable(rest: &mut Peekable<Chars>) -> Result<String> {
    let braced = rest.next_if_eq(&'{').is_some();
    let name: String = from_fn(|| rest.next_if(|c| c.is_ascii_alphanumeric() || *c == '_')).collect();
    if name.is_empty() || braced && rest.next() != Some('}') {
        return Err(Error::invalid("expected $NAME or ${NAME}"));
    }
    Ok(name)
}

/// An unset variable is refused, as `bind /$UNSET /x` would otherwise bind everything.
fn value(name: &str, resolver: &dyn Resolver) -> Result<String> {
    resolver.variable(name).ok_or_else(|| Error::invalid(format!("${name} is not set")))
}

fn quoted(word: &str) -> String {
    let is_bare = !word.is_empty() && word.chars().all(|c| c.is_alphanumeric() || "/._-".contains(c));
    if is_bare { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}

impl Source {
    /// Whether `unmount` means this by `word`.
    pub fn is_called(&self, word: &str) -> bool {
        match self {
            Self::Server { name, .. } => name == word,
            Self::Path(new) => path(word).is_ok_and(|named| named == *new),
        }
    }
}

/// As written after the verb: nothing, or a space and the letters.
impl fmt::Display for Flags {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let set = [self.order == Order::After, self.order == Order::Before, self.creates, self.read_only];
        let letters: String = "abcr".chars().zip(set).filter_map(|(c, set)| set.then_some(c)).collect();
        if letters.is_empty() { Ok(()) } else { write!(f, " -{letters}") }
    }
}

impl fmt::Display for Command {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (verb, operands) = match self {
            Self::Bind { flags, source: Source::Path(new), old } => {
                (format!("bind{flags}"), [shown(new), shown(old), String::new()])
            }
            Self::Bind { flags, source: Source::Server { name, aname }, old } => {
                (format!("mount{flags}"), [name.clone(), shown(old), aname.clone()])
            }
            Self::Unmount { new, old } => {
                ("unmount".into(), [new.clone().unwrap_or_default(), shown(old), String::new()])
            }
        };
        f.write_str(&verb)?;
        operands.iter().filter(|word| !word.is_empty()).try_for_each(|word| write!(f, " {}", quoted(word)))
    }
}
