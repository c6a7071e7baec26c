//! The front end for people. It only reads and writes files, through the `ollie` socket, so it needs no
//! mount and knows nothing of models or tools beyond their events.

mod chat;
mod complete;
mod doctor;
mod login;
mod login_mcp;
mod output;
mod run;
mod setup;
mod signals;
mod start;
mod trust;

use std::io::{self, Write};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use argh::FromArgs;
use ninep::Files;
use output::{is_closed_pipe, note, print};
use settings::Settings;

/// An AI coding agent. With no command, chat in this directory.
#[derive(FromArgs)]
#[argh(
    help_triggers("-h", "--help"),
    note = "run PROMPT   take one turn, and print the answer; standard input joins the prompt
attach ID    chat in a session that exists
ls           list the sessions
login NAME   store the key of a backend, or with --mcp log in to an MCP server
logout NAME  remove it
trust        allow the hooks, tools, grants and MCP servers of this project
doctor       check FUSE, Landlock, the config and the backend
setup [DIR]  install the manual, shell completion and the systemd unit, for you or under a prefix"
)]
struct Flags {
    /// the model's provider
    #[argh(option, short = 'b')]
    backend: Option<String>,
    /// the model
    #[argh(option, short = 'm')]
    model: Option<String>,
    /// the agent file
    #[argh(option, short = 'a')]
    agent: Option<String>,
    /// the sandbox profile: default, net, readonly or one of yours
    #[argh(option, short = 's')]
    sandbox: Option<String>,
    /// any key of cfg, or the session's name; may be repeated
    #[argh(option, short = 'c', arg_name = "key=value")]
    cfg: Vec<String>,
    /// one more right, such as 'host pypi.org'; may be repeated
    #[argh(option, short = 'g', arg_name = "line")]
    grant: Vec<String>,
    /// work in a private copy of the project, until you merge
    #[argh(switch, short = 'w')]
    workspace: bool,
    /// with run: print every event as a line of JSON
    #[argh(switch)]
    json: bool,
    /// with run: leave the session, and name it on standard error
    #[argh(switch)]
    keep: bool,
    /// with run: an image or a text file that goes with the prompt; may be repeated
    #[argh(option, arg_name = "file")]
    attach: Vec<PathBuf>,
    /// with trust: do not ask
    #[argh(switch)]
    yes: bool,
    /// with trust: take it back
    #[argh(switch)]
    revoke: bool,
    /// with login and logout: the MCP server
    #[argh(option, arg_name = "name")]
    mcp: Option<String>,
    /// with setup: remove the files
    #[argh(switch)]
    remove: bool,
    /// with setup: the directory that stands for /, when making a package
    #[argh(option, arg_name = "dir")]
    root: Option<PathBuf>,
    /// print the version
    #[argh(switch)]
    version: bool,
    #[argh(positional, arg_name = "command")]
    words: Vec<String>,
}

impl Flags {
    fn pairs(&self) -> Result<Vec<(String, String)>> {
        let named = [
            ("backend", &self.backend),
            ("model", &self.model),
            ("agent", &self.agent),
            ("sandbox", &self.sandbox),
        ];
        let mut pairs: Vec<_> =
            named.into_iter().filter_map(|(key, value)| Some((key.to_owned(), value.clone()?))).collect();
        pairs.extend(self.workspace.then(|| ("workspace".into(), "own".into())));
        for given in &self.cfg {
            pairs.extend(text::pairs(given).map_err(anyhow::Error::msg).context("--cfg")?);
        }
        Ok(pairs)
    }
}

pub fn main() -> ExitCode {
    match service::block_on(command(argh::from_env())) {
        Ok(code) => code,
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            note(&format!("{error:#}"));
            ExitCode::FAILURE
        }
    }
}

async fn command(flags: Flags) -> Result<ExitCode> {
    // Only the sockets' place is needed. A broken env file is for olliesrv or the doctor to report.
    let settings = Settings::load().unwrap_or_else(|_| Settings::of_environment());
    let words: Vec<&str> = flags.words.iter().map(String::as_str).collect();
    let wanted = client::Wanted { pairs: flags.pairs()?, grants: flags.grant.clone() };
    match words[..] {
        _ if flags.version => print(concat!("ollie ", env!("CARGO_PKG_VERSION"), "\n"))?,
        _ if (flags.remove || flags.root.is_some()) && words.first() != Some(&"setup") => {
            bail!("--remove and --root go with setup")
        }
        ["login"] if let Some(name) = &flags.mcp => login_mcp::login(&settings, name).await?,
        ["logout"] if let Some(name) = &flags.mcp => login_mcp::logout(&settings, name).await?,
        _ if flags.mcp.is_some() => bail!("--mcp goes with login or logout, and no backend"),
        ["login"] | ["login", _] => login::login(&settings, words.get(1).copied()).await?,
        ["logout"] | ["logout", _] => login::logout(&settings, words.get(1).copied()).await?,
        ["login", ..] => {
            bail!("give the key when asked or on standard input, where no other process sees it")
        }
        ["trust"] => {
            let manner = if flags.revoke {
                trust::Manner::Revoke
            } else if flags.yes {
                trust::Manner::Yes
            } else {
                trust::Manner::Ask
            };
            trust::run(&settings, &wanted, manner).await?
        }
        _ if flags.yes || flags.revoke => bail!("--yes and --revoke go with trust"),
        ["run", ref prompt @ ..] => {
            let manner = run::Manner { json: flags.json, keep: flags.keep, attach: &flags.attach };
            return run::run(&settings, &wanted, &prompt.join(" "), manner).await;
        }
        _ if flags.json || flags.keep || !flags.attach.is_empty() => {
            bail!("--json, --keep and --attach go with run")
        }
        ["ls" | "doctor" | "setup", ..] if wanted.pairs.len() + wanted.grants.len() > 0 => {
            bail!("{} takes no settings", words[0])
        }
        ["doctor"] => return Ok(doctor::run(&settings).await),
        [] => chat::run(&settings, &wanted, None).await?,
        ["attach", id] => chat::run(&settings, &wanted, Some(id)).await?,
        ["ls"] => ls(&settings).await?,
        ["setup"] | ["setup", _] => {
            let places = setup::Places::new(&settings, words.get(1).copied(), flags.root.as_deref())?;
            if flags.remove { places.remove()? } else { places.install()? }
        }
        ["complete", line] => return Ok(complete::run(&settings, line).await?),
        _ => bail!(
            "usage: ollie [run [--json] PROMPT | ls | attach ID | login BACKEND | trust | doctor | setup]; --help lists the flags"
        ),
    }
    Ok(ExitCode::SUCCESS)
}

/// `session/idx`: as it is for a program, and in columns for a person.
async fn ls(settings: &Settings) -> Result<()> {
    let index = text::plain(&start::reach(settings)?.read("session/idx").await?);
    if !io::IsTerminal::is_terminal(&io::stdout()) {
        return Ok(print(&index)?);
    }
    let mut table = tabwriter::TabWriter::new(io::stdout());
    write!(table, "ID\tSTATE\tCWD\tBACKEND\tMODEL\n{index}")?;
    Ok(table.flush()?)
}
