//! Making room in the window: the older messages give way to a summary of them.

use hook::Hook;
use llm::{Finish, Message, Request, Role};
use serde_json::json;
use session::{Event, tokens};

use crate::agent::Agent;
use crate::host::{Halt, Host};

const INSTRUCTIONS: &str = "You write the summary that replaces a coding agent's conversation so far. \
    Keep what the user asked for and ruled out, what was found and decided, the files and commands that \
    matter, and what is left to do. Be exact and brief. Answer with the summary alone.";

/// How the message that holds a summary starts.
const SUMMARY: &str = "[summary of the conversation so far]\n";

/// No provider is asked for less than this many bytes' summary at a time.
const SMALLEST_PIECE: usize = 1000;

impl<H: Host> Agent<'_, H> {
    /// Compacts if the next request leaves too little of the window for its answer, and that would help.
    pub(crate) async fn make_room_if_worthwhile(&mut self) -> Result<(), Halt> {
        let brief = self.host.brief();
        let window = brief.window;
        let answer = brief.request.params.max_tokens.unwrap_or(0).clamp(window / 5, window / 2);
        let size = self.size();
        if size <= window - answer {
            return Ok(());
        }
        let fixed = self.fixed_size;
        if fixed > window / 2 {
            self.emit(Event::notice_once(format!(
                "the system prompt and the tools are too large: they take about {fixed} of the window's {window} \
                 tokens, and compacting cannot shrink them. Shorten AGENTS.md or the agent's prompt, offer fewer \
                 tools or skills, or raise contextWindow"
            )))?;
        }
        let room = self.room();
        let older = &self.history.messages()[..cut(self.history.messages(), room, true)];
        let freed: u64 = older.iter().filter(|it| !it.content.starts_with(SUMMARY)).map(tokens).sum();
        let grown = size.saturating_sub(self.size_when_compacted);
        // Under a large fixed prompt, the answer's share comes out of what is left.
        let is_crowded = fixed <= window / 2 || size > fixed + room * 3 / 4;
        if room > 0 && is_crowded && freed.min(grown) >= window / 16 {
            self.make_room().await?;
            self.size_when_compacted = self.size();
        }
        Ok(())
    }

    /// The tokens of the window that are left for the conversation.
    fn room(&self) -> u64 {
        self.host.brief().window.saturating_sub(self.fixed_size)
    }

    /// Compacts during a turn, and says whether it did. If not, the provider may still take the request.
    pub(crate) async fn make_room(&mut self) -> Result<bool, Halt> {
        match self.shrink(true, "").await? {
            Ok(shrank) => Ok(shrank),
            Err(cause) => self.emit(Event::notice(format!("cannot compact: {cause}"))).map(|()| false),
        }
    }

    /// Compacts between turns. A failure leaves the history whole. `focus` is the user's wish for the summary.
    pub async fn compact(&mut self, focus: &str) -> Result<(), Halt> {
        match self.shrink(false, focus).await? {
            Ok(true) => Ok(()),
            Ok(false) => self.emit(Event::notice("there is nothing to compact")),
            Err(cause) => Err(Halt::failed(cause)),
        }
    }

    async fn shrink(&mut self, in_turn: bool, focus: &str) -> Result<Result<bool, String>, Halt> {
        let cut = cut(self.history.messages(), self.room(), in_turn);
        if cut == 0 {
            return Ok(Ok(false));
        }
        let payload = json!({"automatic": in_turn, "tokens": self.size()});
        let before = self.host.hook(Hook::PreCompact, payload).await;
        if before.blocks {
            return Ok(Err(before.refusal(Hook::PreCompact)));
        }
        let summary = match self.summarize(cut, focus).await? {
            Ok(summary) => summary,
            Err(cause) => return Ok(Err(cause)),
        };
        let opening = [format!("{SUMMARY}{summary}"), self.host.standing(), before.output];
        let kept = &self.history.messages()[cut..];
        let opening: Vec<_> = opening.into_iter().filter(|part| !part.is_empty()).collect();
        let mut messages = vec![Message::user(opening.join("\n\n"))];
        // The task at hand goes on in the user's own words.
        let task = self.history.last_prompt();
        if in_turn && !kept.iter().any(|message| message.role == Role::User && message.content == task) {
            messages.push(Message::user(text::abridged(task, self.host.brief().window as usize / 2)));
        }
        messages.extend_from_slice(kept);
        self.emit(Event::Compacted { messages })?;
        self.hook(Hook::PostCompact, json!({"automatic": in_turn, "summary": summary})).await?;
        Ok(Ok(true))
    }

    /// Summarizes the first `count` messages, a piece at a time so that each request fits.
    async fn summarize(&mut self, count: usize, focus: &str) -> Result<Result<String, String>, Halt> {
        let brief = self.host.brief();
        // Half the window, at three bytes a token.
        let mut piece = (brief.window as usize * 3 / 2).max(SMALLEST_PIECE);
        let transcript: String =
            self.history.messages()[..count].iter().map(|it| transcribe(it, piece)).collect();
        let mut rest = transcript.as_str();
        let mut summary = String::new();
        while !rest.is_empty() {
            let (part, after) = rest.split_at(rest.floor_char_boundary(piece));
            let query = format!("Summary so far:\n{summary}\n\nThe conversation goes on:\n{part}");
            let request = Request {
                choice: brief.request.choice.clone(),
                system: [
                    INSTRUCTIONS,
                    if focus.is_empty() { "" } else { "\n\nThe user asks of it: " },
                    focus,
                ]
                .concat(),
                messages: vec![Message::user(query)],
                ..Request::default()
            };
            match self.listen(request, false).await? {
                Ok(answer) => {
                    self.emit(Event::Spent { usage: answer.ending.usage })?;
                    if answer.ending.finish == Finish::Cut {
                        return Ok(Err("the output limit cut the summary short".into()));
                    }
                    if answer.text.trim().is_empty() {
                        return Ok(Err("the model gave no summary".into()));
                    }
                    rest = after;
                    summary = text::abridged(answer.text.trim(), piece / 2);
                }
                Err(fault) if fault.overflow && piece / 2 >= SMALLEST_PIECE => piece /= 2,
                Err(fault) => return Ok(Err(fault.message)),
            }
        }
        Ok(Ok(summary))
    }
}

/// How many messages give way. Those that stay are whole exchanges, in at most a quarter of `room`
/// and half of the history; prompts that are not answered yet stay whatever their size.
fn cut(messages: &[Message], room: u64, in_turn: bool) -> usize {
    let mut room = (room / 4).min(messages.iter().map(tokens).sum::<u64>() / 2);
    let mut cut = messages.len();
    for (at, message) in messages.iter().enumerate().rev() {
        let Some(left) = room.checked_sub(tokens(message)) else { break };
        room = left;
        if message.role != Role::Tool {
            cut = at;
        }
    }
    let ends_in_prompt = in_turn && messages.last().is_some_and(|message| message.role == Role::User);
    if ends_in_prompt { cut.min(messages.len() - 1) } else { cut }
}

fn transcribe(message: &Message, limit: usize) -> String {
    let role = match message.role {
        Role::User => "user",
        Role::Assistant => "assistant",
        Role::Tool => "result",
    };
    let calls = message.tool_calls.iter().map(|call| format!("\n-> {}({})", call.name, call.arguments));
    text::abridged(&format!("{role}: {}{}\n", message.content, calls.collect::<String>()), limit)
}
