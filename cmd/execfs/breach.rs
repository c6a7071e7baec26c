//! What a command's result says when it was over a limit.

use enclosure::Breach;
use sandbox::Size;

/// `profile` is the name of the command's.
pub fn explain(breach: Breach, profile: &str) -> String {
    let doubled = |size: Size| Size::Bytes(size.of(0).saturating_mul(2));
    let (what, rule) = match breach {
        Breach::Processes(limit) => (
            format!("the command had more than {limit} processes and threads"),
            format!("processes {}", limit.saturating_mul(2)),
        ),
        Breach::Memory(limit) => {
            (format!("the command used more than {limit} of memory"), format!("memory {}", doubled(limit)))
        }
        Breach::Tmp(limit) => (
            format!(
                "the session's temporary directories hold more than {limit}, so delete files in $TMPDIR, /var/tmp or /dev/shm"
            ),
            format!("tmp {}", doubled(limit)),
        ),
    };
    let is_shipped = settings::shipped::rc(&format!("sandbox/{profile}")).is_some();
    let hint =
        if is_shipped { format!(" (a new file starts with `include {profile}`)") } else { String::new() };
    format!(
        "sandbox limit: {what}. To raise the limit, the user adds a line such as `limit {rule}` to \
         ~/.config/ollie/sandbox/{profile}{hint}"
    )
}
