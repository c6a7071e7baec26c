//! The front end for people. It only reads and writes files, through the `ollie` socket, so it needs no
//! mount and knows nothing of models or tools beyond their events.

mod acp;
mod advice;
mod apparmor;
mod arguments;
mod batch;
mod chat;
mod complete;
mod doctor;
mod enter;
mod keep;
mod leftovers;
mod login;
mod login_mcp;
mod ls;
mod modes;
mod on;
mod output;
mod review;
mod run;
mod saved;
mod schema;
mod setup;
mod signals;
mod start;
mod table;
mod top;
mod trust;
mod tui;
mod unmerged;

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail, ensure};
use argh::{ArgsInfo, FromArgs};
use output::{is_closed_pipe, note, print};
use settings::Settings;
use start::Which;

/// An AI coding agent. With no command, chat in this directory, starting with the prompt if one is given.
#[derive(ArgsInfo, FromArgs)]
#[argh(
    help_triggers("-h", "--help"),
    note = "run PROMPT   take one turn, and print the answer; standard input joins the prompt
attach [ID]  chat in a session that exists
top          watch every session, and answer, review and merge from there
review       have the review agent read your uncommitted change, a branch or a commit
batch TASKS  do many tasks, each in a workspace of its own
enter ID [COMMAND]
             run your shell or a command in what that session sees
ls [--all]   list the sessions
merge ID     bring a session's work from its workspace into the project
discard ID   delete a session, with any work that is not merged
acp          serve an editor, in the Agent Client Protocol
login NAME   store the key of a backend, add one with --url, or with --mcp log in to an MCP server
logout NAME  remove it
trust        allow the hooks, tools, grants and MCP servers of this project
doctor       check FUSE, Landlock, the config and the backend
setup [DIR]  install the manual, shell completion and the systemd unit, for you or under a prefix;
             as root, also the AppArmor profile"
)]
struct Flags {
    /// the model's provider
    #[argh(option, short = 'b')]
    backend: Option<String>,
    /// the model, or BACKEND/MODEL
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
    /// one more right, such as 'host pkg.example.com'; may be repeated
    #[argh(option, short = 'g', arg_name = "line")]
    grant: Vec<String>,
    /// give commands one more variable, with your value or this one, or with '*' all; may be repeated
    #[argh(option, short = 'e', arg_name = "name[=value]")]
    env: Vec<String>,
    /// work in a private copy of the project, until you merge
    #[argh(switch, short = 'w')]
    workspace: bool,
    /// run the tools on another machine: kubernetes, docker or 'ssh HOST', with any flags of that launcher
    #[argh(option, arg_name = "launcher")]
    on: Option<String>,
    /// with --on: the image of the container
    #[argh(option)]
    image: Option<String>,
    /// take up this directory's last session
    #[argh(switch, long = "continue")]
    continues: bool,
    /// take up this session
    #[argh(option, arg_name = "id")]
    session: Option<String>,
    /// text to add to the system prompt
    #[argh(option, arg_name = "text")]
    system: Option<String>,
    /// with ls: also the sessions that can be restored, and which have unmerged work
    #[argh(switch)]
    all: bool,
    /// with run: a JSON Schema that the answer must meet
    #[argh(option, arg_name = "file")]
    schema: Option<PathBuf>,
    /// with run: print every event as a line of JSON
    #[argh(switch)]
    json: bool,
    /// with run: leave the session, and name it on standard error
    #[argh(switch)]
    keep: bool,
    /// with run: start the task, print the name of its session, and do not wait
    #[argh(switch)]
    detach: bool,
    /// with review: all that has changed since this branch
    #[argh(option, arg_name = "branch")]
    base: Option<String>,
    /// with review: this commit alone
    #[argh(option, arg_name = "id")]
    commit: Option<String>,
    /// with run: an image or a text file that goes with the prompt; may be repeated
    #[argh(option, arg_name = "file")]
    attach: Vec<PathBuf>,
    /// with batch: how many tasks run at once (default: the number of processors)
    #[argh(option, short = 'j', arg_name = "n", from_str_fn(arguments::count))]
    jobs: Option<NonZeroUsize>,
    /// with batch: the directory for the results
    #[argh(option, arg_name = "dir")]
    out: Option<PathBuf>,
    /// with batch: try each task up to this often, until it passes
    #[argh(option, arg_name = "k", from_str_fn(arguments::count))]
    attempts: Option<NonZeroU32>,
    /// with batch: the most dollars that it may cost
    #[argh(option, arg_name = "dollars")]
    max_cost: Option<String>,
    /// with batch: do the tasks that failed again
    #[argh(switch)]
    retry_failed: bool,
    /// with acp: the client is a program, so ask it nothing, and wait for work in the background
    #[argh(switch)]
    unattended: bool,
    /// with trust: do not ask
    #[argh(switch)]
    yes: bool,
    /// with trust: take it back
    #[argh(switch)]
    revoke: bool,
    /// with login and logout: the MCP server
    #[argh(option, arg_name = "name")]
    mcp: Option<String>,
    /// with login: the address of the endpoint, which is added if its name is new
    #[argh(option)]
    url: Option<String>,
    /// with login: what the endpoint speaks: chat, responses, anthropic or ollama
    #[argh(option)]
    api: Option<String>,
    /// with login: a header for every request, as 'Name: value'; may be repeated
    #[argh(option, arg_name = "line")]
    header: Vec<String>,
    /// with login: a JSON object with more fields for the body of every chat request
    #[argh(option, arg_name = "json")]
    body: Option<String>,
    /// with login: a shell command that prints the key, which is then not stored
    #[argh(option, arg_name = "command")]
    key_command: Option<String>,
    /// with setup: only the AppArmor profile
    #[argh(switch)]
    apparmor: bool,
    /// with setup: remove the files
    #[argh(switch)]
    remove: bool,
    /// with setup: the directory that stands for /, when making a package
    #[argh(option, arg_name = "dir")]
    root: Option<PathBuf>,
    /// with setup: write a tar archive of an ollie that runs in the given directory on any Linux
    #[argh(option, arg_name = "file")]
    pack: Option<PathBuf>,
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

    fn grants(&self) -> Vec<String> {
        let of_variable = |given: &String| match given.split_once('=') {
            // The shell has taken the quotes off already, so what is left is the value.
            Some((name, value)) => rights::Grant::Env(name.into(), Some(value.into())).to_string(),
            None => format!("env {given}"),
        };
        let (all, named): (Vec<_>, Vec<_>) = self.env.iter().cloned().partition(|given| given == "*");
        let own = std::env::vars_os().filter(|(_, value)| !all.is_empty() && !value.is_empty());
        let own = own
            .filter_map(|(name, _)| name.into_string().ok())
            .filter(|name| settings::passes_with_all(name));
        let variables = own.chain(named).map(|given| of_variable(&given));
        self.grant.iter().cloned().chain(variables).collect()
    }

    /// Refuses a flag that `command` would ignore. The chat's name is empty.
    fn check(&self, command: &str) -> Result<()> {
        let has_settings = !self.pairs()?.is_empty() || !self.grants().is_empty() || self.system.is_some();
        let rules: [(_, _, &[_]); _] = [
            (
                has_settings,
                "settings such as --model and --grant",
                &["", "acp", "attach", "run", "batch", "review", "top", "trust"],
            ),
            (self.continues || self.session.is_some(), "--continue and --session", &["", "run"]),
            (self.json || self.keep, "--json and --keep", &["run", "review"]),
            (self.detach, "--detach", &["run"]),
            (self.base.is_some() || self.commit.is_some(), "--base and --commit", &["review"]),
            (self.schema.is_some() || !self.attach.is_empty(), "--schema and --attach", &["run"]),
            (self.on.is_some(), "--on and --image", &["", "batch", "run"]),
            (
                self.jobs.is_some() || self.out.is_some() || self.attempts.is_some(),
                "--jobs, --out and --attempts",
                &["batch"],
            ),
            (self.max_cost.is_some() || self.retry_failed, "--max-cost and --retry-failed", &["batch"]),
            (self.all, "--all", &["ls"]),
            (self.unattended, "--unattended", &["acp"]),
            (self.yes || self.revoke, "--yes and --revoke", &["trust"]),
            (!self.endpoint().is_empty(), "--url, --api, --header, --body and --key-command", &["login"]),
            (self.mcp.is_some(), "--mcp", &["login", "logout"]),
            (
                self.apparmor || self.remove || self.root.is_some() || self.pack.is_some(),
                "--apparmor, --pack, --remove and --root",
                &["setup"],
            ),
        ];
        let shown = |name: &str| if name.is_empty() { "the chat".to_owned() } else { name.to_owned() };
        for (is_given, flags, commands) in rules {
            ensure!(
                !is_given || commands.contains(&command),
                "{flags} {} with {}, and not with {}",
                if flags.contains(" and ") { "go" } else { "goes" },
                Vec::from_iter(commands.iter().copied().map(shown)).join(", "),
                shown(command)
            );
        }
        ensure!(!self.continues || self.session.is_none(), "give --continue or --session, not both");
        ensure!(self.on.is_some() || self.image.is_none(), "--image goes with --on");
        Ok(())
    }

    /// Runs `front_end` with its tools where `--on` says, or else here.
    async fn placed<T>(
        &self,
        settings: &Settings,
        wanted: &client::Wanted,
        front_end: impl AsyncFnOnce(&client::Wanted, Which) -> Result<T>,
    ) -> Result<T> {
        let Some(launcher) = &self.on else { return front_end(wanted, self.which()).await };
        let trip = on::Trip { launcher, image: self.image.as_deref(), which: self.which(), keep: self.keep };
        on::run(settings, trip, wanted, front_end).await
    }

    fn batch(&self) -> Result<batch::Options> {
        let dollars = |text: &String| config::Key::MaxCost.parse(text).ok()?.parse().ok();
        Ok(batch::Options {
            out: self.out.clone().context("batch needs --out DIR, the directory for its results")?,
            jobs: self.jobs.or(std::thread::available_parallelism().ok()).map_or(1, NonZeroUsize::get),
            attempts: self.attempts.map_or(1, NonZeroU32::get),
            max_cost: self
                .max_cost
                .as_ref()
                .map(|it| dollars(it).context("--max-cost must be an amount in dollars"))
                .transpose()?,
            retry_failed: self.retry_failed,
            on: self.on.clone(),
            image: self.image.clone(),
        })
    }

    /// Returns what the flags of `login` set, by the last part of each variable's name.
    fn endpoint(&self) -> login::Fields {
        let headers = (!self.header.is_empty()).then(|| self.header.join("; "));
        let fields = [
            ("URL", &self.url),
            ("API", &self.api),
            ("HEADERS", &headers),
            ("BODY", &self.body),
            ("KEY_COMMAND", &self.key_command),
        ];
        fields.into_iter().filter_map(|(field, value)| Some((field, value.clone()?))).collect()
    }

    fn which(&self) -> Which<'_> {
        self.session.as_deref().map_or(if self.continues { Which::Last } else { Which::New }, Which::Named)
    }
}

pub fn main() -> ExitCode {
    let ended = match enter::arguments() {
        Some((name, words)) => {
            service::block_on(async { match enter::run(&settings(), &name, words).await? {} })
        }
        None => match arguments::parse() {
            Ok(flags) => service::block_on(command(flags)),
            Err(code) => return code,
        },
    };
    match ended {
        Ok(code) => code,
        Err(error) if is_closed_pipe(&error) => ExitCode::SUCCESS,
        Err(error) => {
            note(&output::explained(&error));
            ExitCode::FAILURE
        }
    }
}

/// Only the sockets' place is needed. A broken env file is for olliesrv or the doctor to report.
fn settings() -> Settings {
    Settings::load().unwrap_or_else(|_| Settings::of_environment())
}

async fn command(flags: Flags) -> Result<ExitCode> {
    let settings = settings();
    let words: Vec<&str> = flags.words.iter().map(String::as_str).collect();
    let wanted = client::Wanted {
        pairs: flags.pairs()?,
        grants: flags.grants(),
        system: flags.system.clone(),
        variables: Some(client::Variables::of_caller()),
    };
    let name = words
        .first()
        .copied()
        .filter(|word| *word == "complete" || complete::commands().any(|it| it == *word));
    flags.check(name.unwrap_or_default())?;
    match words[..] {
        _ if flags.version => print(concat!("ollie ", env!("CARGO_PKG_VERSION"), "\n"))?,
        [word]
            if name.is_none()
                && let Some(meant) = text::near_miss(word, complete::commands()) =>
        {
            bail!("there is no command {word}; did you mean ollie {meant}?")
        }
        _ if name.is_none() => {
            if flags.on.is_some() && flags.which() == Which::New {
                start::reach(&settings)?;
                if login::is_due(&settings, &wanted).await? {
                    login::offer(&settings).await?;
                }
            }
            let chat = async |wanted: &_, which: Which| {
                chat::run(&settings, wanted, Some(which), words.join(" ")).await
            };
            flags.placed(&settings, &wanted, chat).await?
        }
        ["attach"] | ["attach", _] => {
            let wanted = client::Wanted { variables: None, ..wanted };
            chat::run(&settings, &wanted, words.get(1).copied().map(Which::Named), String::new()).await?
        }
        ["run", ref prompt @ ..] => {
            let schema = flags.schema.as_deref().map(schema::Schema::load).transpose()?;
            let manner = run::Manner {
                json: flags.json,
                keep: flags.keep,
                attach: &flags.attach,
                schema: schema.as_ref(),
            };
            if flags.detach {
                ensure!(
                    flags.on.is_none(),
                    "--detach cannot go with --on, since the other machine is let go when ollie exits"
                );
                return run::detach(&settings, &wanted, flags.which(), &prompt.join(" "), manner).await;
            }
            let run = async |wanted: &_, which: Which| {
                run::run(&settings, wanted, which, &prompt.join(" "), manner).await
            };
            return flags.placed(&settings, &wanted, run).await;
        }
        ["top"] => top::run(&settings, &wanted).await?,
        ["review", ref focus @ ..] => {
            let change = review::Change::named(flags.base.clone(), flags.commit.clone())?;
            return review::run(&settings, &wanted, change, &focus.join(" "), flags.json, flags.keep).await;
        }
        ["acp"] => acp::run(&settings, &wanted, !flags.unattended).await?,
        // An editor logs in by adding a word to the command that it was given.
        ["acp", "login"] => login::login(&settings, wanted.given(config::Key::Backend)).await?,
        ["batch", tasks] => return batch::run(&settings, wanted, tasks.as_ref(), flags.batch()?).await,
        ["enter", ..] => bail!("usage: ollie enter ID [COMMAND]; ollie ls lists the sessions"),
        ["ls"] => ls::run(&settings, flags.all).await?,
        ["merge", id, ref words @ ..] => unmerged::merge(&settings, id, words).await?,
        ["discard", id] => unmerged::discard(&settings, id).await?,
        ["login", _] if flags.header.iter().any(|header| header.contains(';')) => {
            bail!("a header cannot hold a semicolon, which separates headers; give --header once for each")
        }
        ["login", name] if flags.mcp.is_none() && !flags.endpoint().is_empty() => {
            login::configure(&settings, name, flags.endpoint()).await?
        }
        ["login"] if !flags.endpoint().is_empty() => {
            bail!("name the endpoint, as in ollie login NAME --url URL")
        }
        ["login"] if let Some(name) = &flags.mcp => login_mcp::login(&settings, name).await?,
        ["logout"] if let Some(name) = &flags.mcp => login_mcp::logout(&settings, name).await?,
        _ if flags.mcp.is_some() => bail!("give a backend or --mcp, not both"),
        ["login"] | ["login", _] => login::login(&settings, words.get(1).copied()).await?,
        ["login", ..] => {
            bail!("give the key when asked or on standard input, where no other process sees it")
        }
        ["logout"] | ["logout", _] => login::logout(&settings, words.get(1).copied()).await?,
        ["trust"] => {
            let manner = match (flags.revoke, flags.yes) {
                (true, _) => trust::Manner::Revoke,
                (_, true) => trust::Manner::Yes,
                _ => trust::Manner::Ask,
            };
            trust::run(&settings, &wanted, manner).await?
        }
        ["doctor"] => return Ok(doctor::run(&settings).await),
        ["setup", dir] if let Some(file) = &flags.pack => {
            ensure!(
                !flags.apparmor && !flags.remove && flags.root.is_none(),
                "--pack goes with no other flag"
            );
            far::archive(file, dir.as_ref())?
        }
        _ if flags.pack.is_some() => {
            bail!("usage: ollie setup --pack FILE DIR, where DIR is where it will run")
        }
        ["setup"] if flags.apparmor => setup::profile_only(flags.root.as_deref(), flags.remove)?,
        ["setup"] | ["setup", _] if !flags.apparmor => {
            let places = setup::Places::new(&settings, words.get(1).copied(), flags.root.as_deref())?;
            if flags.remove { places.remove()? } else { places.install()? }
        }
        ["complete", line] => return Ok(complete::run(&settings, line).await?),
        ["merge" | "discard"] => {
            bail!("{0} needs a session, as in ollie {0} NAME; ollie ls --all lists them", words[0])
        }
        ["batch"] => bail!("batch needs a file of tasks, as in ollie batch --out results tasks.jsonl"),
        _ => bail!(
            "wrong usage of {0}: it does not take {1:?}. See ollie --help, or put a prompt that starts with \"{0}\" in \
             quotes",
            words[0],
            words[words.len() - 1]
        ),
    }
    Ok(ExitCode::SUCCESS)
}
