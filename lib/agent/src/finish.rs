//! What keeps a model at work when it means to stop, and what it is asked when it must stop.

use llm::{Call, Role};
use session::{Event, Outcome};

use crate::agent::{Agent, Answer};
use crate::host::{Effect, Halt, Host};

const REMINDER: &str = "You have changed code and run nothing since. Check your work by building it or running \
    its tests, or say why you cannot. Then give your whole final answer.";
const ACCOUNT: &str = "This is your last request: the budget of steps ends here. Call no tool. Tell the user what \
    is done, what is left, and what you have not checked.";

/// How often `until` may fail in one turn, if no `maxSteps` bounds the turn.
const MAX_FAILURES: u32 = 20;
/// How many of those failures may follow each other with no call between them.
const MAX_IDLE_FAILURES: u32 = 5;

/// What one turn has done about checking its work.
#[derive(Default)]
pub(crate) struct Checks {
    has_unchecked_code: bool,
    was_reminded: bool,
    failures: u32,
    idle_failures: u32,
}

impl<H: Host> Agent<'_, H> {
    /// Takes in the calls whose results end the history.
    pub(crate) fn note_calls(&self, calls: &[Call], checks: &mut Checks) {
        checks.idle_failures = 0;
        let results = self.history.messages().iter().rev().filter(|message| message.role == Role::Tool);
        let latest = calls.iter().rev().zip(results).find_map(|(call, result)| {
            self.host.effect(call).filter(|effect| *effect == Effect::Runs || !result.is_error)
        });
        if let Some(effect) = latest {
            checks.has_unchecked_code = effect == Effect::ChangesCode;
        }
    }

    /// Tells the model why its answer does not end the turn, and returns whether there is such a reason.
    pub(crate) async fn send_back(&mut self, checks: &mut Checks) -> Result<bool, Halt> {
        // A reminder must not turn finished work into a turn that its budget has ended.
        if checks.has_unchecked_code && !checks.was_reminded && self.host.can_afford(3) {
            checks.was_reminded = true;
            return self.say("ollie", REMINDER.into()).map(|()| true);
        }
        let Some(Err(failure)) = self.host.until().await? else { return Ok(false) };
        self.say("until", format!("The user requires this command to pass, so keep working.\n{failure}"))?;
        checks.failures += 1;
        checks.idle_failures += 1;
        let is_stuck = checks.failures >= MAX_FAILURES || checks.idle_failures >= MAX_IDLE_FAILURES;
        if is_stuck && self.host.steps().is_none() {
            return Err(Halt::new(
                Outcome::Limited,
                format!(
                    "the command in until has failed {} times in this turn{} to allow a longer turn, or {}. \
                     Its last run: {}",
                    checks.failures,
                    text::advice::set("maxSteps"),
                    text::advice::ctl("go"),
                    text::escaped(&text::abridged(&failure, 300))
                ),
            ));
        }
        Ok(true)
    }

    /// If the next request is the budget's last, asks for an account and returns why the turn will end.
    pub(crate) fn ask_for_account(&mut self) -> Result<Option<String>, Halt> {
        let Some(steps) = self.host.steps().filter(|steps| steps.left == 1) else { return Ok(None) };
        self.say("ollie", ACCOUNT.into()).map(|()| Some(steps.reason))
    }

    /// Returns the end of a turn whose last request has drawn `answer`. No request is left for the results of calls.
    pub(crate) fn end_with_account(&mut self, reason: &str, answer: Answer) -> Result<Halt, Halt> {
        for call in answer.ending.calls {
            self.emit(Event::Call(call.clone()))?;
            let output = "not run: the budget of steps has ended".into();
            self.emit(Event::Result { id: call.id, name: call.name, output, is_error: true })?;
        }
        Ok(Halt::new(Outcome::Limited, session::with_account(reason, &answer.text)))
    }

    fn say(&mut self, source: &str, text: String) -> Result<(), Halt> {
        self.emit(Event::Context { source: source.into(), text })
    }
}
