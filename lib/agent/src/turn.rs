//! The loop: ask the model, run its calls, and again until it is done.

use futures_util::StreamExt;
use llm::{Chunk, Ending, Fault, Request};
use serde_json::{Value, json};

use crate::calls::Rut;
use crate::{Event, Halt, History, Hook, Host, Outcome, Verdict, tokens};

/// How often in one turn a `postTurn` hook may send the model back to work.
const MAX_SENT_BACK: u32 = 5;
/// How often one request is compacted and sent again after the provider says that it is too long.
const MAX_OVERFLOWS: u32 = 2;

pub struct Agent<'a, H> {
    pub(crate) host: &'a H,
    pub(crate) history: &'a mut History,
    /// The tokens that the provider counted in the last request, beyond our guess.
    undercount: u64,
}

/// One whole answer of the model.
pub(crate) struct Answer {
    pub text: String,
    pub ending: Ending,
}

impl<'a, H: Host> Agent<'a, H> {
    /// `counted` is the context's size in tokens as last known.
    pub fn new(host: &'a H, history: &'a mut History, counted: u64) -> Self {
        let mut agent = Self { host, history, undercount: 0 };
        agent.undercount = counted.saturating_sub(agent.size());
        agent
    }

    /// Answers the prompt that ends the history, and gives the final answer. The caller records the end.
    pub async fn turn(&mut self) -> Result<String, Halt> {
        let outcome = self.work().await;
        if let Err(Halt { outcome: Outcome::Failed, message }) = &outcome {
            self.hook(Hook::TurnError, json!({"error": message})).await?;
        }
        outcome
    }

    async fn work(&mut self) -> Result<String, Halt> {
        self.begin().await?;
        let (mut rut, mut sent_back) = (Rut::default(), 0);
        loop {
            let Answer { text, ending } = self.step().await?;
            if !ending.calls.is_empty() {
                self.run_calls(&ending, &mut rut).await?;
                while let Some(prompt) = self.host.steering() {
                    self.steer(prompt).await?;
                }
                continue;
            }
            if text.trim().is_empty() {
                let cause = if ending.truncated {
                    "it reached the output limit; raise maxTokens"
                } else {
                    &ending.stop
                };
                return Err(Halt::failed(format!("the model gave neither text nor a tool call ({cause})")));
            }
            if ending.truncated {
                self.emit(Event::notice("the output limit cut this answer short; raise maxTokens"))?;
            }
            let verdict = self.hook(Hook::PostTurn, json!({"reply": text})).await?;
            if !verdict.blocks {
                return Ok(text);
            }
            sent_back += 1;
            if sent_back > MAX_SENT_BACK {
                return Err(Halt::failed(verdict.refusal(Hook::PostTurn)));
            }
            self.join(Hook::PostTurn, verdict.refusal(Hook::PostTurn))?;
        }
    }

    async fn begin(&mut self) -> Result<(), Halt> {
        let payload = json!({"prompt": self.history.last_prompt()});
        let spawn = self.host.brief().fresh.then_some(Hook::AgentSpawn);
        for hook in spawn.into_iter().chain([Hook::PreTurn]) {
            let verdict = self.hook(hook, payload.clone()).await?;
            if verdict.blocks {
                return Err(Halt::new(Outcome::Blocked, verdict.refusal(hook)));
            }
        }
        Ok(())
    }

    /// A prompt that steers passes the same hook as one that starts a turn.
    async fn steer(&mut self, prompt: crate::Prompt) -> Result<(), Halt> {
        let payload = json!({"prompt": prompt.marked()});
        self.emit(Event::Prompt(prompt))?;
        match self.hook(Hook::PreTurn, payload).await? {
            verdict if verdict.blocks => Err(Halt::new(Outcome::Blocked, verdict.refusal(Hook::PreTurn))),
            _ => Ok(()),
        }
    }

    /// One answer, with room made for it first if need be.
    async fn step(&mut self) -> Result<Answer, Halt> {
        if self.is_crowded() {
            self.make_room().await?;
        }
        let mut overflows = 0;
        loop {
            let mut request = self.host.brief().request.clone();
            request.messages.extend_from_slice(self.history.messages());
            let guess = self.size() - self.undercount;
            match self.listen(&request, true).await? {
                Ok(answer) => {
                    self.undercount = answer.ending.usage.input.saturating_sub(guess);
                    self.emit(Event::Response(answer.ending.clone()))?;
                    return Ok(answer);
                }
                Err(fault) if fault.overflow && overflows < MAX_OVERFLOWS && self.make_room().await? => {
                    overflows += 1
                }
                Err(fault) => return Err(Halt::failed(fault.message)),
            }
        }
    }

    /// Sends a request and waits for its answer, which is part of the conversation if `aloud`.
    pub(crate) async fn listen(
        &mut self,
        request: &Request,
        aloud: bool,
    ) -> Result<Result<Answer, Fault>, Halt> {
        let mut chunks = self.host.ask(request).await?;
        let mut said = String::new();
        while let Some(chunk) = chunks.next().await {
            match chunk {
                Chunk::Text { text } => {
                    said.push_str(&text);
                    if aloud {
                        self.emit(Event::Text { text })?;
                    }
                }
                Chunk::Reasoning { text } if aloud => self.emit(Event::Reasoning { text })?,
                Chunk::Reasoning { .. } => {}
                Chunk::Notice { text } => self.emit(Event::Notice { text })?,
                Chunk::Done(ending) => return Ok(Ok(Answer { text: said, ending })),
                Chunk::Error(fault) => return Ok(Err(fault)),
            }
        }
        Ok(Err(Fault::new("the answer broke off")))
    }

    /// The tokens in the next request.
    pub(crate) fn size(&self) -> u64 {
        let fixed = &self.host.brief().request;
        let tools = fixed.tools.iter().map(|tool| tool.description.len() + tool.parameters.to_string().len());
        let messages = fixed.messages.iter().chain(self.history.messages()).map(tokens);
        (fixed.system.len() + tools.sum::<usize>()) as u64 / 4 + messages.sum::<u64>() + self.undercount
    }

    pub(crate) fn emit(&mut self, event: Event) -> Result<(), Halt> {
        self.host.record(&event)?;
        self.history.apply(&event);
        if event.resets().is_some() {
            self.undercount = 0;
        }
        Ok(())
    }

    /// Runs a hook. Unless it blocks, what it says joins the context.
    pub(crate) async fn hook(&mut self, hook: Hook, payload: Value) -> Result<Verdict, Halt> {
        let verdict = self.host.hook(hook, payload).await;
        if !verdict.blocks && !verdict.output.is_empty() {
            self.join(hook, verdict.output.clone())?;
        }
        Ok(verdict)
    }

    fn join(&mut self, hook: Hook, text: String) -> Result<(), Halt> {
        self.emit(Event::Context { source: format!("{} hook", hook.name()), text })
    }
}
