//! Markdown with front matter, as a skill, an agent, a command, a template and a `CLAUDE.md`.

#![no_main]

use authored::skill::Skill;
use authored::{AgentFile, command, imports, template};

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let text = text::typed(data);
    if let Ok(Skill { description, .. }) = Skill::parse("name", &text) {
        assert!(
            !description.is_empty()
                && description == text::plain(&description)
                && !description.contains('\n')
        );
        let escaped: String = description.chars().map(|c| format!("\\U{:08x}", u32::from(c))).collect();
        let again = Skill::parse("name", &format!("---\ndescription: \"{escaped}\"\n---"));
        assert_eq!(again.map(|it| it.description), Ok(description));
    }
    for mut agent in ["a.md", "a.json"].iter().flat_map(|file| AgentFile::parse(file, &text)) {
        agent.disarm();
        assert!(
            agent.disarm().len() == agent.grants.len()
                && agent.hooks.is_empty()
                && agent.servers().is_empty()
        );
        assert!(agent.grants.iter().all(|grant| !grant.widens()));
    }
    assert!(command::expand(&text, &[], "rare-word").contains("rare-word") || text.contains("$ARGUMENTS["));
    assert!(imports::of(&text).iter().all(|path| !path.is_empty()));
    let rendered = template::render(&text, &template::Facts { values: &[], has: &|_| true });
    assert!(text.contains("has ") || rendered == Ok(text));
});
