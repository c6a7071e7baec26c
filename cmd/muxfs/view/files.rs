//! The files that describe a view.

use std::collections::HashSet;
use std::sync::{Arc, LazyLock};

use namespace::Namespace;
use ninep::{Directory, Error, Files, NodeRef, Notes, Result, Row};
use parking_lot::Mutex;

use super::terms::AUTHORITY;
use crate::mux::Mux;

pub struct Local {
    pub mux: Arc<Mux>,
    pub notes: Arc<Notes>,
    namespace: Mutex<Option<Arc<Namespace>>>,
    /// Why the script last failed, so that this is noted once and not at every try.
    fault: Mutex<String>,
}

impl Directory for Local {
    fn rows() -> &'static [Row<Self>] {
        static ROWS: LazyLock<Vec<Row<Local>>> = LazyLock::new(|| {
            let row = Row::<Local>::new;
            vec![
                row("help", "this tree, a line a file").status(Local::help).costly(),
                row("ns", "the bind script that made this tree").text(Local::script),
                row("generation", "a number that changes with t/, p/ and sk/; empty if that cannot be told")
                    .status(Local::generation)
                    .unmeasured(),
                row("errors", "the latest refusals here: time, path, message").text(|it| it.notes.text()),
            ]
        });
        &ROWS
    }

    fn name(&self) -> String {
        "/".into()
    }
}

impl Local {
    pub fn new(mux: Arc<Mux>) -> Self {
        Self { mux, notes: Arc::default(), namespace: Mutex::default(), fault: Mutex::default() }
    }

    pub fn describe(&self, namespace: &Namespace) {
        *self.namespace.lock() = Some(Arc::new(namespace.clone()));
    }

    pub fn forget(&self) {
        self.namespace.lock().take();
    }

    /// Tells both the agent and the person that the view of `key` cannot be made.
    pub fn blame(&self, key: &str, fault: Error) {
        let fault = fault.to_string();
        if std::mem::replace(&mut *self.fault.lock(), fault.clone()) != fault {
            self.notes.note("ns", &fault);
            self.mux.notes.note(&format!(".view/{key}"), &fault);
        }
    }

    fn script(&self) -> String {
        self.namespace.lock().as_deref().map(Namespace::script).unwrap_or_default()
    }

    /// sessionfs reads this at every turn. It serves the project's layer itself, and knows when that changes.
    async fn generation(self: Arc<Self>) -> Result<String> {
        let Some(namespace) = self.namespace.lock().clone() else { return Ok(String::new()) };
        let is_project = |server: &str, aname: &str| server == AUTHORITY && aname.starts_with(".project/");
        let generation = namespace.generation(&["t", "p", "sk"], is_project).await;
        Ok(generation.map(|number| format!("{number}\n")).unwrap_or_default())
    }

    /// The lines of the main `help` whose files are here, then the names that it does not know.
    async fn help(self: Arc<Self>) -> Result<String> {
        let mut help = ninep::help::<Self>("");
        let Some(root) = self.namespace.lock().as_deref().map(Namespace::root) else { return Ok(help) };
        let local: HashSet<_> = help.lines().map(|line| top(line).to_owned()).collect();
        for line in self.mux.help().await.lines() {
            if !local.contains(top(line)) && holds(&root, text::first_word(line).0).await {
                help += &format!("{line}\n");
            }
        }
        for entry in root.list().await? {
            if !help.lines().any(|line| top(line) == entry.name) {
                help += &format!("{}\n", text::escaped(&entry.name));
            }
        }
        Ok(help)
    }
}

/// The entry of the root that a line of help is about.
fn top(line: &str) -> &str {
    line.split([' ', '/']).next().unwrap_or(line)
}

/// A name in capitals, as in `session/ID/chat`, stands for any, so `path` is followed only that far.
async fn holds(root: &NodeRef, path: &str) -> bool {
    let names: Vec<_> = path.split('/').take_while(|name| !name.starts_with(char::is_uppercase)).collect();
    !names.is_empty() && root.at(&names.join("/")).await.is_ok()
}
