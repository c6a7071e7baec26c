//! Running the commands of an agent's hook.

use std::time::Duration;

use agent::{Hook, Verdict};
use job::{Job, Site};
use ninep::Result;
use serde_json::Value;
use session::Event;

use super::command::{Commands, Finished};
use crate::live::KILLED;

const TIME_LIMIT: Duration = Duration::from_secs(60);
/// A shell's codes for a command that it cannot run or cannot find, and ours for one that never ended.
const DID_NOT_RUN: [i32; 3] = [126, 127, KILLED];

/// `shown` is the most bytes of a command's output that the model is given.
pub async fn run(
    commands: &Commands,
    site: Result<Site>,
    hook: Hook,
    scripts: &[String],
    mut payload: Value,
    shown: usize,
) -> Verdict {
    let session = &commands.session;
    payload["hook"] = hook.name().into();
    payload["session"] = session.name().into();
    payload["cwd"] = session.setup().config().cwd.clone().into();
    let site = site.map(|site| Site { hooks: true, is_guard: hook == Hook::PreTool, ..site });
    let mut said = Vec::new();
    for script in scripts {
        let ran = async {
            let script = format!("#!/usr/bin/env bash\n{script}\n");
            let job = Job {
                site: site.clone()?,
                script,
                stdin: format!("{payload}\n"),
                answers: true,
                ..Job::default()
            };
            commands.run(&job, TIME_LIMIT).await
        };
        let Finished { output, code, trouble, .. } = ran.await.unwrap_or_else(|error| Finished {
            output: Vec::new(),
            code: KILLED,
            trouble: Some(error.cause()),
            refusals: Vec::new(),
        });
        let output = text::abridged(String::from_utf8_lossy(&output).trim(), shown);
        let failure = trouble
            .filter(|_| code != 2)
            .map(|it| format!("the {} hook failed ({it}) {output}", hook.name()));
        failure.iter().for_each(|failure| drop(session.record(&Event::notice(failure.trim_end()))));
        // A guard that has not looked lets nothing through.
        let blocks = code == 2 || hook.is_guard() && DID_NOT_RUN.contains(&code);
        if failure.is_none() || blocks {
            said.extend(Some(failure.unwrap_or(output)).filter(|it| !it.is_empty()));
        }
        if blocks {
            return Verdict { output: said.join("\n"), blocks };
        }
    }
    Verdict { output: said.join("\n"), blocks: false }
}
