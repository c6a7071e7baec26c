//! Requests in progress. Each begins on the thread that read it from the kernel, and moves to the runtime
//! only when something it waits for has come: waking a second thread costs more than most requests.

use std::collections::HashMap;
use std::pin::{Pin, pin};
use std::sync::Arc;
use std::task::{Context, Wake, Waker};
use std::time::Duration;

use fuser::{Errno, RequestId};
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tokio::time::timeout;

pub(crate) struct Tasks {
    runtime: Handle,
    interrupts: Arc<Mutex<HashMap<RequestId, oneshot::Sender<()>>>>,
}

impl Tasks {
    pub fn new(runtime: Handle) -> Self {
        Self { runtime, interrupts: Arc::default() }
    }

    /// Gives `reply` the outcome of `work`, or EINTR if that takes more than `grace` after a signal. Every
    /// wait goes through here: any other would outlast `kill -9`.
    pub fn answer<T>(
        &self,
        request: RequestId,
        grace: Duration,
        work: impl Future<Output = ninep::Result<T>> + Send + 'static,
        reply: impl FnOnce(Result<T, Errno>) + Send + 'static,
    ) {
        let interrupts = self.interrupts.clone();
        let (interrupt, interrupted) = oneshot::channel();
        interrupts.lock().insert(request, interrupt);
        self.start(async move {
            let outcome = finish(work, interrupted, grace).await;
            interrupts.lock().remove(&request);
            reply(outcome);
        });
    }

    pub fn interrupt(&self, request: RequestId) {
        let interrupt = self.interrupts.lock().remove(&request);
        interrupt.map(|interrupt| interrupt.send(()));
    }

    pub fn start(&self, work: impl Future<Output = ()> + Send + 'static) {
        let mut work = Box::pin(work);
        let _inside = self.runtime.enter();
        let dormant = Arc::new(Dormant { runtime: self.runtime.clone(), state: Mutex::new(State::Starting) });
        if work.as_mut().poll(&mut Context::from_waker(&Waker::from(dormant.clone()))).is_pending() {
            match &mut *dormant.state.lock() {
                State::Woken => drop(self.runtime.spawn(work)),
                state => *state = State::Asleep(work),
            }
        }
    }
}

async fn finish<T>(
    work: impl Future<Output = ninep::Result<T>>,
    interrupted: oneshot::Receiver<()>,
    grace: Duration,
) -> Result<T, Errno> {
    let mut work = pin!(work);
    let errno = |error: ninep::Error| Errno::from_i32(error.errno);
    tokio::select! {
        biased;
        outcome = &mut work => return outcome.map_err(errno),
        _ = interrupted => {}
    }
    if grace.is_zero() {
        return Err(Errno::EINTR);
    }
    timeout(grace, work).await.map_err(|_| Errno::EINTR)?.map_err(errno)
}

/// Work that becomes a task when it is first woken.
struct Dormant {
    runtime: Handle,
    state: Mutex<State>,
}

enum State {
    Starting,
    Asleep(Pin<Box<dyn Future<Output = ()> + Send>>),
    Woken,
}

impl Wake for Dormant {
    fn wake(self: Arc<Self>) {
        let state = std::mem::replace(&mut *self.state.lock(), State::Woken);
        if let State::Asleep(work) = state {
            self.runtime.spawn(work);
        }
    }
}
