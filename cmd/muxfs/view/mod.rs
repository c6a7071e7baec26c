//! `.view/KEY`: the namespace that one session's tools get as `$OLLIE`.

mod files;
mod guard;
mod root;
mod scripts;
mod terms;

use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use async_trait::async_trait;
use bridge::Cache;
use namespace::Resolver;
use ninep::{Directory, Error, Kept, NodeRef, Result, Row};
use parking_lot::Mutex;

use crate::mux::Mux;
use root::View;
pub use scripts::rehearse;
use terms::{AUTHORITY, Inquiry, Recipe};

/// With fewer views than this, those of ended sessions are not looked for.
const FEW: usize = 16;

/// `.view`, which holds the views that have been asked for, and lists none.
pub struct ViewDir {
    mux: Arc<Mux>,
    authority: Kept,
    register: Mutex<Register>,
    pub cache: OnceLock<Arc<Cache>>,
}

#[derive(Default)]
struct Register {
    by_key: HashMap<String, Arc<View>>,
    made: u64,
    /// How many were left by the last sweep.
    survivors: usize,
}

impl ViewDir {
    pub fn new(mux: Arc<Mux>) -> Result<Arc<Self>> {
        let authority = Kept::new(mux.dialer.attach(AUTHORITY, "")?);
        Ok(Arc::new(Self { mux, authority, register: Mutex::default(), cache: OnceLock::new() }))
    }

    fn admit(self: &Arc<Self>, inquiry: Inquiry, recipe: Recipe) -> Arc<View> {
        let mut register = self.register.lock();
        if let Some(view) = register.by_key.get(&inquiry.key).filter(|view| view.recipe == recipe) {
            return view.clone();
        }
        register.made += 1;
        let view = Arc::new(View::new(self.mux.clone(), inquiry, recipe, register.made));
        register.by_key.insert(view.inquiry.key.clone(), view.clone());
        // Sweeping whenever the number has doubled costs each view two questions, and needs no timer.
        if register.by_key.len() >= FEW.max(2 * register.survivors) {
            register.survivors = register.by_key.len();
            tokio::spawn(self.clone().sweep());
        }
        view
    }

    /// Lets go of the views of ended sessions, and has the kernel do so too.
    async fn sweep(self: Arc<Self>) {
        let all: Vec<_> = self.register.lock().by_key.values().map(|view| view.inquiry.clone()).collect();
        for inquiry in all {
            if inquiry.terms().await.is_err_and(|error| error.errno == libc::ENOENT) {
                self.register.lock().by_key.remove(&inquiry.key);
                if let Some(cache) = self.cache.get() {
                    cache.evict(self.identity(), inquiry.key).await;
                }
            }
        }
        let mut register = self.register.lock();
        register.survivors = register.by_key.len();
    }
}

#[async_trait]
impl Directory for ViewDir {
    fn rows() -> &'static [Row<Self>] {
        &[]
    }

    fn name(&self) -> String {
        ".view".into()
    }

    async fn other(self: Arc<Self>, key: &str) -> Result<NodeRef> {
        let inquiry = Inquiry { authority: self.authority.clone(), key: key.to_owned() };
        match inquiry.terms().await {
            Ok(terms) => Ok(self.admit(inquiry, terms.recipe)),
            Err(error) if error.errno == libc::ENOENT => {
                self.register.lock().by_key.remove(key);
                Err(Error::not_found(key))
            }
            Err(error) => Err(error),
        }
    }
}
