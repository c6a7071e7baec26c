//! The checklist in a session's `plan`.

use agent_client_protocol::v1::schema::{Plan, PlanEntry, PlanEntryPriority, PlanEntryStatus};

pub fn parse(text: &str) -> Plan {
    Plan::new(text.lines().filter_map(entry).collect())
}

fn entry(line: &str) -> Option<PlanEntry> {
    let item = line.trim_start().trim_start_matches(|c: char| c.is_ascii_digit());
    let (mark, step) = item.strip_prefix(['-', '*', '+', '.', ')'])?.trim_start().split_at_checked(4)?;
    let status = match mark {
        "[ ] " => PlanEntryStatus::Pending,
        "[x] " | "[X] " => PlanEntryStatus::Completed,
        "[-] " | "[~] " | "[>] " | "[/] " => PlanEntryStatus::InProgress,
        _ => return None,
    };
    Some(PlanEntry::new(text::plain(step.trim()), PlanEntryPriority::Medium, status))
}

#[test]
fn only_the_lines_of_a_checklist_are_steps() {
    let plan = parse("# Plan\n- [x] read\n  2. [~] fix\n* [ ] test\n- [a](b)\n- ééé\n");
    let steps: Vec<_> = plan.entries.iter().map(|it| format!("{} {:?}", it.content, it.status)).collect();
    assert_eq!(steps, ["read Completed", "fix InProgress", "test Pending"]);
}
