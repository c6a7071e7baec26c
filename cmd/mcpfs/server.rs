//! One MCP server as its users meet it: a state, a list of tools, and calls.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use job::Exec;
use ninep::Notes;
use rmcp::model::CallToolRequestParams;
use rmcp::{Peer, RoleClient, ServiceError};
use serde_json::{Map, Value};
use tokio::sync::{Notify, watch};
use tokio::time::{Instant, timeout, timeout_at};
use tokio_util::sync::CancellationToken;

use crate::config::Spec;
use crate::life;
use crate::secrets::Secrets;
use crate::tool::{self, Tool};

/// For this long after its first start, those who need its tools wait for them.
const GRACE: Duration = Duration::from_secs(5);

#[derive(Clone)]
pub enum State {
    Starting,
    Running(Peer<RoleClient>),
    Failed(String),
}

pub struct Server {
    pub name: String,
    pub spec: Spec,
    pub exec: Exec,
    pub state: watch::Sender<State>,
    /// The last that it listed. They outlast its death, so that a call can bring it back.
    pub tools: parking_lot::Mutex<Option<Arc<[Tool]>>>,
    /// Raised when a call ends with no answer.
    pub doubt: Notify,
    pub calls: AtomicUsize,
    pub retired: CancellationToken,
    notes: Arc<Notes>,
    born: Instant,
}

impl Server {
    pub fn start(name: &str, spec: Spec, exec: &Exec, notes: &Arc<Notes>) -> Arc<Self> {
        let (tools, doubt, calls, retired) = Default::default();
        let (name, exec, notes, born) = (name.to_owned(), exec.clone(), notes.clone(), Instant::now());
        let state = watch::Sender::new(State::Starting);
        let server = Arc::new(Self { name, spec, exec, state, tools, doubt, calls, retired, notes, born });
        tokio::spawn(server.clone().live());
        server
    }

    async fn live(self: Arc<Self>) {
        let cause = self.retired.run_until_cancelled(life::run(&self)).await;
        let cause = cause.map(|cause| self.diagnosis(&cause));
        cause.iter().for_each(|cause| self.notes.note("mcp", format!("{}: {cause}", self.name)));
        self.state.send_replace(State::Failed(cause.unwrap_or("its entry in mcp.json has changed".into())));
    }

    fn revive(self: &Arc<Self>) {
        if matches!(*self.state.borrow(), State::Failed(_)) {
            self.state.send_replace(State::Starting);
            tokio::spawn(self.clone().live());
        }
    }

    async fn state_when(&self, is_it: fn(&State) -> bool) -> State {
        self.state.subscribe().wait_for(is_it).await.map_or(State::Starting, |state| state.clone())
    }

    async fn settled(&self) -> State {
        self.state_when(|state| !matches!(state, State::Starting)).await
    }

    /// One line, with no secret in it.
    fn diagnosis(&self, cause: &str) -> String {
        let cause = text::plain(&Secrets::all(&self.spec.address).hide(cause));
        text::abridged(&cause, 800).split_whitespace().collect::<Vec<_>>().join(" ")
    }

    pub fn known(&self) -> Option<Arc<[Tool]>> {
        self.tools.lock().clone()
    }

    /// `STATE\tDETAIL`.
    pub fn summary(&self) -> String {
        match &*self.state.borrow() {
            State::Starting => "starting\t".into(),
            State::Running(_) => format!("running\t{} tools", self.known().unwrap_or_default().len()),
            State::Failed(cause) => format!("failed\t{cause}"),
        }
    }

    /// Its tools, for a turn that is about to begin and may never call one.
    pub async fn offer(self: &Arc<Self>) -> Result<Arc<[Tool]>, String> {
        if self.known().is_none() {
            timeout_at(self.born + GRACE, self.settled()).await.ok();
        }
        self.known().ok_or_else(|| {
            let cause = format!("{}: {}", self.name, self.summary().trim().replace('\t', ": "));
            self.revive();
            cause
        })
    }

    /// Dropping the future tells the server that the call is cancelled.
    pub async fn call(self: &Arc<Self>, name: &str, arguments: Map<String, Value>) -> Result<String, String> {
        self.revive();
        let peer = match self.settled().await {
            State::Running(peer) => peer,
            state => return Err(self.failure(state)),
        };
        let tools = self.known().unwrap_or_default();
        let tool = tools.iter().find(|tool| tool.name == name).ok_or_else(|| tool::unknown(name))?;
        let mut request = CallToolRequestParams::new(tool.own_name.clone());
        request.arguments = Some(arguments);

        let mut pending = Pending::new(self);
        let outcome = tokio::select! {
            biased;
            outcome = timeout(self.spec.timeout, peer.call_tool(request)) => outcome,
            state = self.state_when(|state| matches!(state, State::Failed(_))) => return Err(self.failure(state)),
        };
        pending.is_answered = matches!(outcome, Ok(Ok(_) | Err(ServiceError::McpError(_))));
        let cause = match outcome {
            Ok(Ok(result)) => return tool::render(&result, &self.spec.address),
            Ok(Err(ServiceError::McpError(error))) => error.message.into(),
            Ok(Err(error)) => error.to_string(),
            Err(_) => format!("no answer in {} s", self.spec.timeout.as_secs()),
        };
        Err(format!("{}: {}", self.name, self.diagnosis(&cause)))
    }

    fn failure(&self, state: State) -> String {
        format!("{}: {}", self.name, if let State::Failed(cause) = &state { cause } else { "it has ended" })
    }
}

/// A call in progress.
struct Pending<'a> {
    server: &'a Server,
    is_answered: bool,
}

impl<'a> Pending<'a> {
    fn new(server: &'a Server) -> Self {
        server.calls.fetch_add(1, Relaxed);
        Self { server, is_answered: false }
    }
}

impl Drop for Pending<'_> {
    fn drop(&mut self) {
        self.server.calls.fetch_sub(1, Relaxed);
        if !self.is_answered {
            self.server.doubt.notify_one();
        }
    }
}
