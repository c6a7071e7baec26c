//! What must hold for a parser, whatever its input. Each function is the body of the fuzz target of its name, and
//! `tests/e2e/parsers.rs` gives it seeded mutations of its file in `fuzz/seeds`.

use std::path::Path;

use hook::{Answer, Exit, Hook, Hooks};
use pattern::{Call, Match, Pattern, Places};
use rights::{Grant, Rule};
use serde_json::{Value, json};

fn is_shown_plainly(text: &str) -> bool {
    !text.contains(|c: char| c.is_control() && c != '\n')
}

/// Cleaning leaves strict JSON and the number of lines alone, and the objects of a strict list are its items.
pub fn typed_json(text: &str) {
    let strict = text::strict_json(text);
    assert_eq!(strict.matches('\n').count(), text.matches('\n').count());
    if let Ok(value) = serde_json::from_str::<Value>(text) {
        assert_eq!(serde_json::from_str::<Value>(&strict).unwrap(), value);
    }
    let mut objects = text::JsonObjects::new(text.as_bytes(), 1 << 20);
    let found: Result<Vec<_>, _> = std::iter::from_fn(|| objects.next_object().transpose()).collect();
    if let Ok(items) = serde_json::from_str::<Vec<serde_json::Map<String, Value>>>(&strict) {
        let found = found.unwrap().into_iter().map(|object| serde_json::from_str(&object).unwrap());
        assert_eq!(items, found.collect::<Vec<serde_json::Map<_, _>>>());
    }
}

/// A line of a file of grants reads back from how it is printed, and so is never cut at a `#` of its own.
pub fn grant_lines(text: &str) {
    for grant in text::lines(text).filter_map(|(_, line)| Grant::from_line(line).ok()) {
        assert_eq!(Grant::from_line(&grant.to_string()).as_ref(), Ok(&grant));
    }
}

fn places() -> Places {
    Places { cwd: "/p".into(), root: "/p".into(), home: "/h".into(), workspace: None }
}

fn call(tool: &str, arguments: Value) -> Call {
    Call::new(tool, &arguments, places())
}

/// Nothing that follows a command hides it from a rule.
pub fn shell_command(text: &str) {
    let pattern: Pattern = "shell(git push *)".parse().unwrap();
    let call = call("shell", json!({"command": format!("git push origin\n{text}")}));
    assert_ne!(pattern.matches(&call), Match::No);
}

/// A pattern reads back from how it is printed, and then matches the same calls.
pub fn call_pattern(text: &str) {
    let calls =
        [call("shell", json!({"command": "git push"})), call("file_edit", json!({"path": "src/a.rs"}))];
    for pattern in text.lines().filter_map(|line| line.parse::<Pattern>().ok()) {
        let again: Pattern = pattern.to_string().parse().unwrap();
        for call in &calls {
            assert_eq!(again.matches(call), pattern.matches(call));
        }
    }
}

/// Each statement of Codex's rules has a line of the file, and gives rules that can be stored and read again.
pub fn codex_rules(text: &str) {
    for (line, rules) in rights::codex::read(text) {
        assert!((1..=text.split('\n').count()).contains(&line));
        for rule in rules.into_iter().flatten() {
            assert_eq!(rule.to_string().parse::<Rule>().as_ref(), Ok(&rule));
        }
    }
}

/// A patch that is taken names files, and the rules see the same files in a command that spells it out.
pub fn patch(text: &str) {
    let Ok(sections) = tool::patch::parse(text) else { return };
    assert!(!sections.is_empty() && sections.iter().all(|section| !section.path.trim().is_empty()));
    if text.starts_with("*** Begin Patch\n") && text.matches(" Patch").count() == 2 {
        let command = format!("apply_patch <<'EOF'\n{text}\nEOF\n");
        let found = tool::patch::in_command(&command);
        let paths = found.iter().flat_map(|(_, sections)| sections).map(|section| section.path);
        assert!(paths.eq(sections.iter().map(|section| section.path)));
    }
}

/// A program's output reaches the model as plain text, at any size of the window. Text without names of keys is typed
/// as it is.
pub fn terminal(text: &str) {
    let mut screen = screen::Screen::new(4, 9);
    for (piece, size) in text.as_bytes().chunks(23).zip((2..8).cycle()) {
        assert!(is_shown_plainly(&screen.feed(piece)));
        assert!(is_shown_plainly(&screen.resize(size, 10 - size)));
        assert!(is_shown_plainly(&screen.news(100).text));
        assert!(!screen.draw(&mut screen::Drawn::default()).contains("\x1b]"));
    }
    let keys = screen.keys(text);
    assert!(screen::Line::default().press(&keys).split('\t').all(is_shown_plainly));
    assert!(text.starts_with('<') || text.ends_with('>') || keys == screen::with_enter(text.as_bytes()));
}

/// A message that controls a job reads back from how it is written.
pub fn job_control(text: &str) {
    for line in text.lines() {
        if let Ok(control) = job::Control::decode(&line.to_owned().into()) {
            assert_eq!(job::Control::decode(&control.encode()), Ok(control));
        }
    }
}

/// A context that is taken is shown in a form that is taken as the same.
pub fn context(text: &str) {
    let Ok(messages) = session::context::parse(text) else { return };
    let shown = session::context::render(&messages);
    assert_eq!(session::context::render(&session::context::parse(&shown).unwrap()), shown);
}

/// The paths that `undo`, `merge` and `revert` are given never lead out of the project.
pub fn selection(text: &str) {
    let top = Path::new("/no-such-project");
    for selection in text.lines().filter_map(|line| session::Selection::parse(line, &["force"]).ok()) {
        for path in selection.below(&top.join("src"), &[top]).into_iter().flatten() {
            assert!(path.is_relative() && path.iter().all(|part| part != ".."), "{path:?}");
        }
    }
}

/// Whoever a commit or a tag is signed for is named in its headers, on one line.
pub fn signed_object(text: &str) {
    let Some(signer) = repo::signer(text.as_bytes()) else { return };
    assert!(!signer.contains('\n') && text.split("\n\n").next().unwrap().contains(&signer));
}

/// Instructions import nothing from a block of code.
pub fn imports(text: &str) {
    assert!(authored::imports::of(text).iter().all(|path| !path.is_empty()));
    let code = String::from_iter(text.split(['\n', '\r']).map(|line| format!("    {line}\n")));
    assert_eq!(authored::imports::of(&code), [""; 0]);
}

/// Each line is one argument. The user's ssh gets no option but a port, and is asked for the repository that git named.
pub fn ssh_arguments(text: &str) {
    let Ok(ssh) = job::Ssh::parse(&Vec::from_iter(text.lines().map(String::from))) else { return };
    let Ok(arguments) = ssh.arguments() else { return };
    let options = arguments.iter().filter(|word| word.starts_with('-'));
    assert!(options.eq(ssh.port.map(|_| "-p")));
    assert_eq!(job::Ssh::parse(&arguments).unwrap(), ssh);
}

/// Hooks that are taken can be stored and read again, described, and matched against a call.
pub fn hook_settings(text: &str) {
    let mut hooks = Hooks::new();
    if !serde_json::from_str(text).is_ok_and(|given| hook::read(&given, &mut hooks).is_ok()) {
        return;
    }
    assert_eq!(serde_json::from_value::<Hooks>(json!(hooks)).unwrap(), hooks);
    assert_eq!(hook::describe(&hooks).len(), hooks.values().flatten().count());
    let payload = json!({"tool": "shell", "arguments": {"command": "git commit -m x"}});
    for command in hooks.values().flatten() {
        assert!(command.inputs(&payload, &places()).len() <= 1);
    }
}

/// Whatever a guard prints, it blocks if it exits with 2 or cannot be run. Only a hook before a call changes that call.
pub fn hook_answer(text: &str) {
    let mut hooks = Hooks::new();
    hook::read(&json!({"preTool": "x", "PreToolUse": "x", "PostToolUse": "x", "Stop": "x"}), &mut hooks)
        .unwrap();
    let input = json!({
        "tool": "shell", "arguments": {"command": "ls"}, "tool_input": {"command": "ls"}, "tool_response": {"stdout": "a"},
    });
    for (&hook, command) in
        hooks.iter().flat_map(|(hook, all)| all.iter().map(move |command| (hook, command)))
    {
        Answer::of_model(command, hook, text);
        for code in [0, 2, 127] {
            let trouble = (code != 0).then(|| format!("exit {code}"));
            let exit = Exit { code, trouble, stdout: text.into(), output: text.into(), ..Exit::default() };
            let verdict = Answer::of(command, hook, &input, &exit).verdict;
            assert!(verdict.blocks || code == 0 || hook != Hook::PreTool);
            assert!(verdict.arguments.is_none() || hook == Hook::PreTool);
        }
    }
}
