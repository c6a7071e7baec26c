//! Making a claim, and tying it to the scripts that it runs.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use rights::Grant;

use super::{Loader, Scope};
use crate::claim::{Claim, Item, digest};
use crate::reader::{Content, Found};
use crate::scripts::Named;

/// Files with these extensions are what hooks write, so trust is not tied to them.
const OUTPUTS: [&str; 5] = ["log", "jsonl", "pyc", "txt", "lock"];

/// The directories of another agent's in which people keep the code of their hooks. The others hold its conversations.
const CODE_DIRS: [&str; 8] = ["hooks", "bin", "helpers", "lib", "libs", "scripts", "tools", "utils"];

/// The ways in which a command names a path in the home.
const HOMES: [&str; 5] = ["\"$HOME\"/", "\"${HOME}\"/", "$HOME/", "${HOME}/", "~/"];

impl Loader<'_> {
    /// Adds a claim, and ties it to the files that `commands` name.
    pub(super) fn claim(
        &mut self,
        name: &str,
        item: Item,
        mut lines: Vec<String>,
        commands: &[String],
    ) -> Result<(), String> {
        let (code, roots, hook_dirs) = self.named(commands);
        let is_inside = |path: &&PathBuf| roots.iter().any(|dir| path.starts_with(dir));
        let mut wanted =
            BTreeSet::from_iter(code.paths.iter().filter(is_inside).map(|path| (path.clone(), "")));
        // A hook's script may run others that lie beside it.
        for dirs in hook_dirs.chunk_by(|one, other| one.parent() == other.parent()) {
            if wanted.iter().any(|(path, _)| dirs.iter().any(|dir| path.starts_with(dir))) {
                wanted.extend(dirs.iter().map(|dir| (dir.clone(), "**")));
            }
        }
        let found = self.reader.gather(wanted, text::MAX_TYPED)?;
        let is_code = |file: &&Found| {
            let extension = file.path.extension();
            let is_output = extension.is_some_and(|end| OUTPUTS.iter().any(|output| end == *output));
            let is_script = (file.is_executable || extension.is_some()) && !is_output;
            file.content != Content::Dir && (is_script || code.interpreted.contains(&file.path))
        };
        let scripts = Vec::from_iter(found.iter().filter(is_code));
        // Scripts are run from the disk, so trust in them must rest on their bytes and not on their times.
        for script in &scripts {
            match &script.content {
                Content::Text(text) => memo::bytes(&script.path, text.as_bytes()),
                Content::Bytes(bytes) => memo::bytes(&script.path, bytes),
                _ => {}
            }
        }
        let mut contents = BTreeMap::new();
        for script in &scripts {
            let content = match script.content {
                Content::TooLong => Content::Text(self.reader.digest(&script.path)?),
                ref content => content.clone(),
            };
            contents.insert(self.reader.name(&script.path), (content, script.size));
        }
        lines.extend(contents.keys().map(|name| format!("with {name} as it is now")));
        let digest = digest((name, &lines, contents));
        let is_hook = matches!(item, Item::Hooks(_) | Item::Agent);
        self.project.claims.push(Claim { name: name.into(), item, lines, digest, is_trusted: false });
        if !is_hook || matches!(self.scope, Scope::Project { .. }) {
            return Ok(());
        }
        // A hook runs in the sandbox, which has nothing of the home but what is granted.
        let needed = |file: &&Found| {
            let dir = hook_dirs.iter().find(|dir| file.path.starts_with(dir) && !file.path.is_symlink());
            let is_run = file.is_executable || code.interpreted.contains(&file.path);
            Some(Grant::Read(dir.or(is_run.then_some(&file.path))?.display().to_string()))
        };
        let grants = BTreeSet::from_iter(scripts.iter().filter_map(needed));
        self.claim_grants(name, grants.into_iter().map(|grant| (1, grant)).collect())
    }

    /// Claims `grants`, if there are any. Each comes with the number of its line.
    pub(super) fn claim_grants(&mut self, name: &str, grants: Vec<(usize, Grant)>) -> Result<(), String> {
        if grants.is_empty() {
            return Ok(());
        }
        let lines = grants.iter().map(|(_, grant)| format!("grants {grant}")).collect();
        self.claim(name, Item::Grants(grants), lines, &[])
    }

    /// Returns the paths that `commands` name, the directories in which those count, and the directories of hooks.
    fn named(&self, commands: &[String]) -> (Named, Vec<PathBuf>, Vec<PathBuf>) {
        let mut code = Named::default();
        match self.scope {
            Scope::Project { cwd, original } => {
                let top = self.reader.top;
                commands.iter().for_each(|command| code.add(command, &[top, cwd]));
                let roots = original.into_iter().chain([top]).map(PathBuf::from).collect();
                (code, roots, [".claude/hooks", ".ollie/hooks"].map(|dir| top.join(dir)).into())
            }
            Scope::User(others) => {
                let home = format!("{}/", self.reader.home.display());
                for command in commands {
                    let command =
                        HOMES.iter().fold(command.clone(), |command, way| command.replace(way, &home));
                    code.add(&command, &[Path::new("/")]);
                }
                let roots = vec![self.reader.home.into(), others.claude.clone(), others.codex.clone()];
                let dirs = [&others.claude, &others.codex]
                    .into_iter()
                    .flat_map(|dir| CODE_DIRS.map(|name| dir.join(name)));
                (code, roots, dirs.collect())
            }
        }
    }
}
