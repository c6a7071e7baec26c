//! Runs the parser of bash so that its faults end nothing else. It recurses deeply, and it panics at some malformed
//! scripts, such as `<<$( )`.

use std::cell::Cell;
use std::sync::{Once, mpsc};
use std::{panic, thread};

const STACK: usize = 64 << 20;

thread_local! {
    /// On a parser's thread, this tells its caller of a panic.
    static ALARM: Cell<Option<Box<dyn FnOnce()>>> = const { Cell::new(None) };
}

/// Runs `parse` on a thread of its own, and fails if it panics.
pub fn run<T: Send + 'static>(parse: impl FnOnce() -> T + Send + 'static) -> Result<T, String> {
    static HOOK: Once = Once::new();
    HOOK.call_once(intercept_panics);
    let (sender, outcome) = mpsc::channel();
    let parser = thread::Builder::new().stack_size(STACK).spawn(move || {
        let alarm = sender.clone();
        ALARM.set(Some(Box::new(move || drop(alarm.send(None)))));
        sender.send(Some(parse())).ok();
    });
    parser.map_err(|error| error.to_string())?;
    outcome.recv().ok().flatten().ok_or_else(|| "the parser has failed on it".into())
}

/// A release aborts once its panic hook returns. So a parser that has panicked is left asleep in the hook for good.
fn intercept_panics() {
    let usual = panic::take_hook();
    panic::set_hook(Box::new(move |details| {
        let Some(alarm) = ALARM.try_with(Cell::take).ok().flatten() else { return usual(details) };
        alarm();
        loop {
            thread::park();
        }
    }));
}
