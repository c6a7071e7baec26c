//! Which settings files of git and of package managers commands may read, and which they get a copy of.

use std::collections::BTreeMap;
use std::fs::File;
use std::path::{Path, PathBuf};

use sandbox::Policy;
use settings::Settings;

use crate::secrets::Rules;

/// Keys whose value is a file or a directory that the tool needs.
const PATH_KEYS: [&str; 9] = [
    "hookspath",
    "excludesfile",
    "attributesfile",
    "template",
    "templatedir",
    "cafile",
    "sslcainfo",
    "cert",
    "find-links",
];
/// As in git.
const MAX_INCLUDES: usize = 10;

/// Grants each of the policy's settings files that holds no secret.
#[derive(Default)]
pub struct Redacted {
    /// The others, each with what is left of it.
    pub substitutes: BTreeMap<PathBuf, String>,
    /// Where they keep git's hooks. One that is relative is in each repository.
    pub hook_dirs: Vec<PathBuf>,
}

impl Redacted {
    pub fn of(policy: &mut Policy, settings: &Settings) -> Self {
        let mut redacted = Self::default();
        policy.redacted.clone().iter().for_each(|file| redacted.add(file, policy, settings, MAX_INCLUDES));
        redacted
    }

    fn add(&mut self, named: &Path, policy: &mut Policy, settings: &Settings, depth: usize) {
        let Some(file) = named.is_file().then(|| policy.outside(named)).flatten() else { return };
        let Ok(text) = File::open(&file).and_then(text::read_typed) else { return };
        // Without the network, the only proxy that works is ollie's own.
        let rules = Rules { keeps_proxies: policy.allowed.network };
        let is_toml = named.extension().is_some_and(|it| it == "toml") || named.ends_with(".cargo/config");
        let clean = if is_toml { rules.toml(&text) } else { rules.lines(&text) };
        for (key, value) in clean.lines().filter_map(|line| line.split_once('=')) {
            let key = key.rsplit(']').next().unwrap_or(key).trim().to_lowercase();
            let path = settings.expand(text::unquote(value.split([';', '#']).next().unwrap_or(value)));
            match key.as_str() {
                "path" if depth > 0 && !is_toml => {
                    self.add(&named.with_file_name("").join(path), policy, settings, depth - 1)
                }
                "hookspath" => self.hook_dirs.push(path),
                key if PATH_KEYS.contains(&key) && path.is_absolute() => policy.share(&path),
                _ => {}
            }
        }
        if clean == text {
            policy.share(&file)
        } else {
            drop(self.substitutes.insert(file, padded(clean, text.len())))
        }
    }
}

/// Without mounts, `stat` tells the size of the real file, and some readers insist on it.
fn padded(text: String, length: usize) -> String {
    let missing = length.saturating_sub(text.len());
    text + &"\n".repeat(missing)
}
