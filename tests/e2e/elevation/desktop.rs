//! Notifications, over a real bus to a mock notification server.

use std::collections::HashMap;
use std::time::Duration;

use futures_util::StreamExt;
use zbus::connection::Builder;
use zbus::{Connection, Message, MessageStream, Variant};

use super::{by_hand, ctl, pending};
use crate::harness::Ollie;
use crate::session::has;

const NAME: &str = "org.freedesktop.Notifications";
const NUMBER: u32 = 7;
/// No service directories, so that the bus can start nothing.
const CONFIG: &str = r#"<busconfig><type>session</type><listen>unix:tmpdir=/tmp</listen>
<policy context="default"><allow send_destination="*"/><allow receive_sender="*"/><allow own="*"/></policy>
</busconfig>"#;

struct Desktop {
    ollie: Ollie,
    server: Connection,
    /// Another program on the same bus.
    bystander: Connection,
    calls: MessageStream,
}

struct Shown {
    sender: String,
    body: String,
    actions: Vec<String>,
}

impl Desktop {
    async fn start() -> Self {
        let ollie = Ollie::new().file("bus.conf", CONFIG);
        let address = format!("unix:path={}/bus", ollie.home.display());
        let daemon = format!("exec dbus-daemon --config-file ~/bus.conf --address {address} --print-address");
        ollie.spawn(&daemon).shows("guid=");
        let connect = || Builder::address(address.as_str()).build();
        let server = connect().await.unwrap();
        let bystander = connect().await.unwrap();
        let calls = MessageStream::from(&server);
        Self::ask_bus(&server, "RequestName", &(NAME, 0u32)).await;
        Self { ollie: ollie.env("DBUS_SESSION_BUS_ADDRESS", &address).up(), server, bystander, calls }
    }

    async fn ask_bus(from: &Connection, method: &str, body: &(impl serde::Serialize + zbus::DynamicType)) {
        let bus = Some("org.freedesktop.DBus");
        from.call_method(bus, "/org/freedesktop/DBus", bus, method, body).await.unwrap();
    }

    async fn called(&mut self, method: &str) -> Message {
        loop {
            let next = tokio::time::timeout(Duration::from_secs(60), self.calls.next());
            let message = next.await.expect(method).unwrap().unwrap();
            if message.header().member().is_some_and(|member| member.as_str() == method) {
                return message;
            }
        }
    }

    async fn shown(&mut self) -> Shown {
        type Notify<'a> =
            (String, u32, String, String, String, Vec<String>, HashMap<String, Variant<'a>>, i32);
        let call = self.called("GetCapabilities").await;
        self.server.reply(&call.header(), &vec!["actions", "body", "body-markup"]).await.unwrap();
        let call = self.called("Notify").await;
        self.server.reply(&call.header(), &NUMBER).await.unwrap();
        let arguments = call.body();
        let (.., body, actions, _, _): Notify = arguments.deserialize().unwrap();
        Shown { sender: call.header().sender().unwrap().to_string(), body, actions }
    }
}

impl Shown {
    /// Returns once the bus has passed the signal on.
    async fn press(&self, from: &Connection, number: u32, key: &str) {
        let to = Some(self.sender.as_str());
        let path = "/org/freedesktop/Notifications";
        from.emit_signal(to, path, NAME, "ActionInvoked", &(number, key)).await.unwrap();
        Desktop::ask_bus(from, "GetId", &()).await;
    }
}

#[tokio::test]
async fn the_button_approves_and_markup_stays_text() {
    let mut desktop = Desktop::start().await;
    let asking = by_hand(&desktop.ollie, "echo '<b>&lt;'\ntrue");
    let shown = desktop.shown().await;
    assert_eq!(shown.actions, ["approve", "Approve", "deny", "Deny"]);
    has(&shown.body, "echo '&lt;b&gt;&amp;lt;'\\ntrue\nin /");
    shown.press(&desktop.server, NUMBER, "approve").await;
    assert_eq!(asking.finish(), "<b>&lt;\n");
    has(&desktop.ollie.sh("cat $OLLIE/elevate/log"), "\tapproved\tnotification\n");
}

#[tokio::test]
async fn only_that_notifications_own_button_counts() {
    let mut desktop = Desktop::start().await;
    let asking = by_hand(&desktop.ollie, "true");
    let shown = desktop.shown().await;
    shown.press(&desktop.bystander, NUMBER, "approve").await;
    shown.press(&desktop.server, NUMBER + 1, "approve").await;
    shown.press(&desktop.server, NUMBER, "deny").await;
    assert_eq!(asking.wait().stderr, "elevation denied: the user said no\n");
}

#[tokio::test]
async fn a_long_command_cannot_be_approved_unread() {
    let mut desktop = Desktop::start().await;
    let asking = by_hand(&desktop.ollie, &format!("echo {}", "x".repeat(300)));
    let shown = desktop.shown().await;
    assert_eq!(shown.actions, ["deny", "Deny"]);
    has(&shown.body, "elevate/pending");
    shown.press(&desktop.server, NUMBER, "approve").await;
    shown.press(&desktop.server, NUMBER, "deny").await;
    assert_eq!(asking.wait().code, 126);
}

#[tokio::test]
async fn an_answer_by_file_closes_the_notification() {
    let mut desktop = Desktop::start().await;
    let asking = by_hand(&desktop.ollie, "echo ran");
    desktop.shown().await;
    ctl(&desktop.ollie, &format!("approve {}", pending(&desktop.ollie)[0]));
    assert_eq!(desktop.called("CloseNotification").await.body().deserialize::<u32>().unwrap(), NUMBER);
    assert_eq!(asking.finish(), "ran\n");
}
