//! One life of a server, from its start to the reason why it ended.

use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use job::Execfs;
use rmcp::model::{ClientConfig, ClientRequest, Implementation};
use rmcp::service::NotificationContext;
use rmcp::transport::IntoTransport;
use rmcp::{ClientHandler, Peer, RoleClient, ServiceError, ServiceExt};
use tokio::sync::{Notify, watch};
use tokio::time::timeout;

use crate::config::{Address, Spec};
use crate::tool::{self, Tool};
use crate::transport;

/// How long a server that left a call unanswered has to show that it is alive.
const PING: Duration = Duration::from_secs(3);
/// A program that breaks off is usually about to exit, and its last words say more than a broken pipe.
const LAST_WORDS: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub enum State {
    Starting,
    Running(Peer<RoleClient>),
    Failed(String),
}

/// What a server's lives share with those who call it.
pub struct Vitals {
    pub name: String,
    pub spec: Spec,
    pub state: watch::Sender<State>,
    /// The last that it listed. They outlast its death, so that a call can bring it back.
    pub tools: parking_lot::Mutex<Option<Arc<[Tool]>>>,
    /// Raised when a call ends with no answer.
    pub doubt: Notify,
    pub calls: AtomicUsize,
}

impl Vitals {
    pub fn new(name: &str, spec: Spec) -> Self {
        Self {
            name: name.to_owned(),
            spec,
            state: watch::Sender::new(State::Starting),
            tools: Default::default(),
            doubt: Notify::new(),
            calls: AtomicUsize::new(0),
        }
    }
}

/// Dropping the future kills the program or closes the connection.
pub async fn run(server: &Vitals, execfs: &Execfs) -> String {
    let lived = async {
        match &server.spec.address {
            Address::Web { url, headers } => converse(server, transport::web(url, headers)?).await,
            Address::Program(program) => {
                let (pipes, ending) = transport::program(execfs, &server.name, program).await?;
                tokio::pin!(ending);
                tokio::select! {
                    cause = &mut ending => Err(cause),
                    Err(cause) = converse(server, pipes) => Err(timeout(LAST_WORDS, ending).await.unwrap_or(cause)),
                }
            }
        }
    };
    let Err(cause) = lived.await;
    format!("{cause:#}")
}

async fn converse<E, A>(
    server: &Vitals,
    transport: impl IntoTransport<RoleClient, E, A>,
) -> Result<Infallible>
where
    E: std::error::Error + Send + Sync + 'static,
{
    let changed = Arc::new(Notify::new());
    let limit = server.spec.timeout;
    let start = async {
        let service = Client(changed.clone()).serve(transport).await?;
        list(server, service.peer()).await.map(|()| service)
    };
    let silent = |_| anyhow!("it did not start in {} s", limit.as_secs());
    let service = timeout(limit, start).await.map_err(silent)??;
    let peer = service.peer().clone();
    server.state.send_replace(State::Running(peer.clone()));
    let closed = service.waiting();
    tokio::pin!(closed);
    loop {
        tokio::select! {
            _ = &mut closed => bail!("it closed the connection"),
            () = changed.notified() => drop(timeout(limit, list(server, &peer)).await),
            () = server.doubt.notified() => probe(server, &peer).await?,
        }
    }
}

async fn list(server: &Vitals, peer: &Peer<RoleClient>) -> Result<()> {
    let listed = peer.list_all_tools().await?;
    *server.tools.lock() = Some(tool::catalog(&server.name, &server.spec.address, &listed).into());
    Ok(())
}

/// A server that does one thing at a time cannot answer during someone else's call, and is spared.
async fn probe(server: &Vitals, peer: &Peer<RoleClient>) -> Result<()> {
    match timeout(PING, peer.send_request(ClientRequest::PingRequest(Default::default()))).await {
        Ok(Ok(_) | Err(ServiceError::McpError(_))) => Ok(()),
        Ok(Err(error)) => Err(error.into()),
        Err(_) if server.calls.load(Relaxed) > 0 => Ok(()),
        Err(_) => bail!("it stopped answering"),
    }
}

/// Passes on that the list of tools has changed.
struct Client(Arc<Notify>);

impl ClientHandler for Client {
    async fn on_tool_list_changed(&self, _: NotificationContext<RoleClient>) {
        self.0.notify_one();
    }

    fn get_info(&self) -> ClientConfig {
        let mut config = ClientConfig::default();
        config.client_info = Implementation::new("ollie", env!("CARGO_PKG_VERSION"));
        config
    }
}
