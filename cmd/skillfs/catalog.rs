//! What the skills say of themselves. They are read afresh each time, so one counts as soon as it is there.

use ninep::{Access, Notes, Result, Stat};

use crate::front_matter;
use crate::library::{Library, skill_of};

/// The format's limits, in characters.
const MAX_NAME: usize = 64;
const MAX_DESCRIPTION: usize = 1024;

struct Skill {
    name: String,
    file: Stat,
    /// Or the reason why it does not load.
    description: Result<String, String>,
}

/// Each file that looks meant as a skill, in order of the skill's name.
async fn survey(library: &Library) -> Result<Vec<Skill>> {
    let mut skills = Vec::new();
    for file in library.list()?.into_iter().filter(|file| !file.is_dir() && file.name != "README.md") {
        if let Some(name) = skill_of(&file.name).map(str::to_owned) {
            skills.push(Skill { description: describe(library, &name, &file).await, name, file });
        }
    }
    skills.sort_by(|a, b| a.name.cmp(&b.name));
    Ok(skills)
}

async fn describe(library: &Library, name: &str, file: &Stat) -> Result<String, String> {
    if text::escaped(name) != name || name.chars().count() > MAX_NAME {
        return Err(format!(
            "a skill's name has at most {MAX_NAME} characters, and no backslash or invisible one"
        ));
    }
    let path = library.locate(&file.name);
    let head = async { library.files.open(&path, Access::READ)?.read(0, front_matter::LIMIT).await };
    let head = text::typed(&head.await.map_err(|error| error.to_string())?);
    front_matter::description(&head).map_err(|(line, cause)| format!("line {line}: {cause}"))
}

pub async fn index(library: Library) -> Result<String> {
    let entry = |skill: Skill| {
        let description: String = skill.description.ok()?.chars().take(MAX_DESCRIPTION).collect();
        Some(format!("## {}\ndescription: {description}\n\n", skill.name))
    };
    Ok(survey(&library).await?.into_iter().filter_map(entry).collect())
}

/// A fault bears the time of its file, so that it does not keep coming last among a namespace's errors.
pub async fn faults(library: Library) -> Result<String> {
    let notes = Notes::default();
    let note = |file: &Stat, cause: String| {
        let time = jiff::Timestamp::from_second(file.mtime.into()).unwrap_or_default();
        notes.note_at(time, &format!("sk/{}", file.name), cause);
    };
    for Skill { file, description, .. } in survey(&library).await? {
        match description {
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
    // Installers often link a skill's directory in from elsewhere, and it would be missing with no word why.
    for file in library.list()?.iter().filter(|file| skill_of(&file.name).is_none()) {
        if library.files.is_dead_link(&library.locate(&file.name)) {
            note(file, "this link is broken or leads out; add the directory that holds the skill to OLLIE_SKILLS_PATH".into());
        }
    }
    Ok(notes.text())
}
