//! One answer's tool calls: checked, run, and answered in order.

use futures_util::{FutureExt, StreamExt, stream};
use llm::{Call, Ending};
use serde_json::{Value, json};

use crate::{Agent, Event, Halt, Hook, Host, Product};

const SIDE_BY_SIDE: usize = 8;
/// Answers in a row that hold no call fit to run.
const MAX_MISFIRES: u32 = 3;
/// Answers in a row with the same calls, and the same results.
const MAX_ECHOES: u32 = 5;
/// The same, whatever the results. Polling is fine for a while.
const MAX_REPEATS: u32 = 25;

const CUT_OFF: &str = "the output limit cut your answer off. Send less in one call";

/// Notices a model that is getting nowhere.
#[derive(Default)]
pub(crate) struct Rut {
    calls: Vec<(String, Value)>,
    products: Vec<Product>,
    misfires: u32,
    echoes: u32,
    repeats: u32,
}

impl Rut {
    fn note(&mut self, calls: &[Call], products: Vec<Product>, misfired: bool) -> Result<(), Halt> {
        let calls: Vec<_> = calls.iter().map(|call| (call.name.clone(), call.arguments.clone())).collect();
        let run = |count: u32, goes_on: bool| if goes_on { count + 1 } else { 1 };
        *self = Self {
            misfires: if misfired { self.misfires + 1 } else { 0 },
            echoes: run(self.echoes, calls == self.calls && products == self.products),
            repeats: run(self.repeats, calls == self.calls),
            calls,
            products,
        };
        if self.misfires >= MAX_MISFIRES {
            Err(Halt::failed(format!("the model made {MAX_MISFIRES} malformed tool calls in a row")))
        } else if self.echoes >= MAX_ECHOES || self.repeats >= MAX_REPEATS {
            Err(Halt::failed(format!("the model made the same tool call {} times in a row", self.repeats)))
        } else {
            Ok(())
        }
    }
}

impl<H: Host> Agent<'_, H> {
    pub(crate) async fn run_calls(&mut self, ending: &Ending, rut: &mut Rut) -> Result<(), Halt> {
        let host = self.host;
        // Only the last call can have been cut, and it may still parse.
        let cut = ending.calls.last().filter(|_| ending.truncated);
        let check = |call| if cut == Some(call) { Err(CUT_OFF.to_owned()) } else { host.check(call) };
        let checked: Vec<_> = ending.calls.iter().map(|call| (call, check(call))).collect();
        let batches: Vec<_> = checked.chunk_by(|a, b| a.1 == Ok(true) && b.1 == Ok(true)).collect();
        let mut products = Vec::new();
        for batch in batches {
            let runs: Vec<_> = batch.iter().map(|(call, check)| answer(host, call, check).boxed()).collect();
            let mut runs = stream::iter(runs).buffered(SIDE_BY_SIDE);
            for &(call, _) in batch {
                self.emit(Event::Call(call.clone()))?;
                let product = runs.next().await.unwrap_or_default();
                let Product { output, is_error } = product.clone();
                self.emit(Event::Result { id: call.id.clone(), name: call.name.clone(), output, is_error })?;
                products.push(product);
            }
        }
        rut.note(&ending.calls, products, checked.iter().all(|(_, check)| check.is_err()))
    }
}

/// What the tool hooks say goes into the result, since nothing may come between a call and its result.
async fn answer(host: &impl Host, call: &Call, check: &Result<bool, String>) -> Product {
    if let Err(cause) = check {
        return Product::error(format!("not run: {cause}"));
    }
    let mut payload = json!({"tool": call.name, "arguments": call.arguments});
    let before = host.hook(Hook::PreTool, payload.clone()).await;
    if before.blocks {
        return Product::error(format!("not run: {}", before.refusal(Hook::PreTool)));
    }
    let mut product = host.run(call).await;
    payload["output"] = product.output.as_str().into();
    payload["is_error"] = product.is_error.into();
    let after = host.hook(Hook::PostTool, payload).await;
    product.is_error |= after.blocks;
    for (hook, verdict) in [(Hook::PreTool, before), (Hook::PostTool, after)] {
        if !verdict.output.is_empty() {
            product.output =
                format!("{}\n[{} hook] {}", product.output.trim_end(), hook.name(), verdict.output);
        }
    }
    product
}
