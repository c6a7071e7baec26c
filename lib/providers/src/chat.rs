//! One chat request from start to end: attempts, the waits between them, and the idle timeout.

use std::time::Duration;

use futures_util::{FutureExt, Stream, StreamExt, future, stream};
use llm::{Chunk, Ending, Fault, Request};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, timeout, timeout_at};

use crate::answer::Answer;
use crate::{Failure, Kind, Provider, endpoint, history};

const RETRIES: u32 = 4;
/// A server that is not there seldom turns up, and the user is waiting to be told.
const RETRIES_UNREACHABLE: u32 = 2;
const FIRST_WAIT: Duration = Duration::from_millis(500);
const LONGEST_WAIT: Duration = Duration::from_secs(120);
/// A connection can be used again only if its response is read to the end, which is worth this wait.
const LINGER: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub struct Out(mpsc::Sender<Chunk>);

impl Out {
    async fn send(&self, chunk: Chunk) {
        // The receiver and the sending future are dropped together, so this cannot fail.
        let _ = self.0.send(chunk).await;
    }
}

/// What `work` sends, then how it ended. It runs only while the stream is polled.
pub fn stream<F>(work: impl FnOnce(Out) -> F) -> impl Stream<Item = Chunk>
where
    F: Future<Output = Result<Ending, Fault>>,
{
    let (sender, mut receiver) = mpsc::channel(64);
    let out = Out(sender);
    let work = work(out.clone());
    let driver = async move { out.send(work.await.map_or_else(Chunk::Error, Chunk::Done)).await };
    let driver = driver.into_stream().filter_map(|()| future::ready(None));
    stream::select(driver, stream::poll_fn(move |context| receiver.poll_recv(context)))
}

pub async fn run(provider: &dyn Provider, request: &mut Request, out: &Out) -> Result<Ending, Fault> {
    let mut retries = 0;
    let mut renewed = false;
    loop {
        let mut answer = Answer::default();
        let mut failure = match attempt(provider, request, &mut answer, out).await {
            Ok(()) => return Ok(answer.ending(&request.choice)),
            Err(failure) => failure,
        };
        // What was shown cannot be taken back, and a second attempt would repeat it.
        if answer.shown() {
            return Err(failure.explain(provider, &request.choice.model));
        }
        if failure.kind == Kind::Key && !renewed && provider.renew() {
            renewed = true;
            continue;
        }
        let change = forget_reasoning(request, &failure).or_else(|| provider.adapt(request, &failure));
        if let Some(change) = change {
            out.send(Chunk::Notice {
                text: format!("{}; {change}", failure.summary(provider)),
                resends: true,
            })
            .await;
            continue;
        }
        let limit = if failure.kind == Kind::Unreachable { RETRIES_UNREACHABLE } else { RETRIES };
        let backoff = (FIRST_WAIT * 2u32.pow(retries)).mul_f64(1.0 - fastrand::f64() / 4.0);
        let wait = failure.retry_after.unwrap_or(backoff);
        if wait > LONGEST_WAIT {
            failure.cause += &format!(", and it asks for a wait of {} s", wait.as_secs());
        }
        if !failure.retry || retries >= limit || wait > LONGEST_WAIT {
            return Err(failure.explain(provider, &request.choice.model));
        }
        retries += 1;
        let plan = format!("retry {retries} of {limit} in {:.1} s", wait.as_secs_f64());
        let resends = failure.kind != Kind::Unreachable;
        out.send(Chunk::Notice { text: format!("{}; {plan}", failure.summary(provider)), resends }).await;
        sleep(wait).await;
    }
}

/// Signed reasoning can lapse for causes that are not seen here, such as a change of account.
fn forget_reasoning(request: &mut Request, refusal: &Failure) -> Option<String> {
    let messages = request.messages.iter_mut().filter(|_| refusal.kind == Kind::Signature);
    let forgotten = messages.filter_map(|message| message.opaque.take()).count();
    (forgotten > 0).then(|| "asking again without earlier reasoning".to_owned())
}

async fn attempt(
    provider: &dyn Provider,
    request: &mut Request,
    answer: &mut Answer,
    out: &Out,
) -> Result<(), Failure> {
    let patience = provider.endpoint().patience;
    let idle =
        |_| Failure::new(Kind::Idle, format!("the model sent nothing for {} s", patience.as_secs_f64()));
    let begin = async {
        if request.choice.model.is_empty() {
            request.choice.model = provider.default_model().await?;
        }
        history::fit_ids(&mut request.messages, |id| provider.takes_id(&request.choice.model, id));
        let (http, decoder) = provider.prepare(request).await?;
        Ok::<_, Failure>((endpoint::send(http).await?, decoder))
    };
    let mut deadline = Instant::now() + patience;
    let (mut response, mut decoder) = timeout_at(deadline, begin).await.map_err(idle)??;
    while !answer.closed {
        let bytes = timeout_at(deadline, response.chunk()).await.map_err(idle)??;
        let before = answer.size();
        let decoded = answer.decode(&mut *decoder, bytes.as_deref());
        for chunk in answer.take_chunks() {
            out.send(chunk).await;
        }
        decoded?;
        if answer.size() > before {
            deadline = Instant::now() + patience;
        }
    }
    let _ = timeout(LINGER, async { while let Ok(Some(_)) = response.chunk().await {} }).await;
    Ok(())
}
