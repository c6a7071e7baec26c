//! What the skills say of themselves. They are read afresh each time, so one counts as soon as it is there.

use authored::front_matter;
use authored::skill::{self, MAX_DESCRIPTION, Skill};
use ninep::{Notes, Result, Stat};

use crate::library::Library;

/// Each file that looks meant as a skill, in order of name, with the skill or the reason why it does not load.
async fn survey(library: &Library) -> Result<Vec<(Stat, Result<Skill, String>)>> {
    let mut skills = Vec::new();
    for file in library.list()?.into_iter().filter(|file| !file.is_dir() && file.name != "README.md") {
        if let Some(name) = skill::name_of(&file.name) {
            let head = async { library.open(&file.name)?.read(0, front_matter::LIMIT).await };
            let skill = head
                .await
                .map_err(|error| error.to_string())
                .and_then(|head| Skill::parse(name, &text::typed(&head)));
            skills.push((file, skill));
        }
    }
    skills.sort_by(|a, b| skill::name_of(&a.0.name).cmp(&skill::name_of(&b.0.name)));
    Ok(skills)
}

pub async fn index(library: Library) -> Result<String> {
    Ok(survey(&library)
        .await?
        .into_iter()
        .flat_map(|(_, skill)| skill)
        .map(|skill| skill.to_string())
        .collect())
}

/// A fault bears the time of its file, so that it does not keep coming last among a namespace's errors.
pub async fn faults(library: Library) -> Result<String> {
    let notes = Notes::default();
    let note = |file: &Stat, cause: String| {
        let time = jiff::Timestamp::from_second(file.mtime.into()).unwrap_or_default();
        notes.note_at(time, &format!("sk/{}", file.name), cause);
    };
    for (file, skill) in survey(&library).await? {
        match skill.map(|it| it.description) {
            Err(cause) => note(&file, cause),
            Ok(text) if text.chars().count() > MAX_DESCRIPTION => {
                note(
                    &file,
                    format!("sk/idx has only the first {MAX_DESCRIPTION} characters of its description"),
                );
            }
            Ok(_) => {}
        }
    }
    for file in library.list()?.iter().filter(|file| skill::name_of(&file.name).is_none() && !file.is_dir()) {
        if library.files.is_dead_link(&library.locate(&file.name)) {
            let is_new = library.links.is_new(&file.name);
            note(
                file,
                if is_new {
                    "this link is new; start skillfs again to load it"
                } else {
                    "this link leads to no directory with a SKILL.md"
                }
                .into(),
            );
        }
    }
    Ok(notes.text())
}
