//! Runs the user's own ssh for one of git's two services. netfs has checked the grant, and reads each push
//! before it arrives here.

use anyhow::Result;
use job::login::Connection;
use job::{Frame, Job, Output, Running, Sandbox, Ssh};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use super::Outside;

/// Chooses the ssh as git would outside any repository. The first argument is the user's `GIT_SSH_COMMAND`, the
/// second is their `GIT_SSH`, and the others stay words.
const CHOOSE: &str = r#"command=${1:-$(git config core.sshCommand 2>/dev/null)} program=${2:-ssh}; shift 2
[ -z "$command" ] || exec sh -c "$command \"\$@\"" ssh "$@"
exec "$program" "$@""#;
/// These win over the user's config: nothing is forwarded, nothing else is run, and nothing outlives the command.
const OPTIONS: [&str; 9] = [
    "-T",
    "-a",
    "-x",
    "-oClearAllForwardings=yes",
    "-oControlMaster=no",
    "-oGSSAPIDelegateCredentials=no",
    "-oPermitLocalCommand=no",
    "-oRemoteCommand=none",
    "-oTunnel=no",
];
const CHUNK: usize = 64 << 10;

/// Answers the request. From then on the connection carries ssh's input one way, and a job's frames the other.
pub async fn serve(outside: &Outside, ssh: &Ssh, mut connection: Connection) -> Result<(), String> {
    let (_sandbox, mut running) = match start(outside, ssh).await {
        Ok(started) => started,
        Err(error) => return connection.send(&Err::<(), _>(format!("{error:#}"))).await,
    };
    connection.send(&Ok::<_, String>(())).await?;
    let (from_netfs, mut to_netfs) = tokio::io::split(connection.0);
    let stdin = running.stdin();
    let input = async {
        let mut from_netfs = BufReader::with_capacity(CHUNK, from_netfs);
        // If either side fails, ssh's input ends, and ssh itself then says what went wrong.
        while let Ok(piece @ [_, ..]) = from_netfs.fill_buf().await {
            let length = piece.len();
            if stdin.write(piece.to_vec()).await.is_err() {
                break;
            }
            from_netfs.consume(length);
        }
        stdin.close().await.ok();
        std::future::pending().await
    };
    let output = async {
        loop {
            let (frame, is_last) = match running.next().await {
                Ok(output) => (output.encode(), matches!(output, Output::Exit(_))),
                Err(error) => (Frame::Error(&error.to_string()).encode(), true),
            };
            to_netfs.write_all(&frame).await.map_err(|error| error.to_string())?;
            if is_last {
                return Ok(());
            }
        }
    };
    tokio::select! {
        ended = output => ended,
        ended = input => ended,
    }
}

async fn start(outside: &Outside, ssh: &Ssh) -> Result<(Sandbox, Running)> {
    let setting = |name| outside.settings.get(name).unwrap_or_default();
    let chosen = ["sh", "-c", CHOOSE, "sh", setting("GIT_SSH_COMMAND"), setting("GIT_SSH")];
    // There is no terminal, so without such a program ssh would try empty passwords.
    let batch = setting("SSH_ASKPASS").is_empty().then_some("-oBatchMode=yes");
    let args =
        chosen.into_iter().chain(batch).chain(OPTIONS).map(String::from).chain(ssh.arguments()?).collect();
    outside.start(Job { args, interactive: true, ..Job::default() }).await
}
