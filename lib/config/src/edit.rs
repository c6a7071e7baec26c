//! What someone has written to change a session's settings.

use crate::keys::Key;
use crate::values::Values;

/// Pairs that have been checked. An empty value asks for the default.
#[derive(Clone, Debug, Default)]
pub struct Edit {
    pub(crate) values: Values,
    /// It holds `state`, so it was read from a `cfg`, and most of it is only there because it was shown.
    pub(crate) is_copy: bool,
}

impl Edit {
    pub fn parse(text: &str) -> Result<Self, String> {
        let mut edit = Self::default();
        text::pairs(text)?.iter().try_for_each(|(name, value)| edit.add(name, value))?;
        Ok(edit)
    }

    pub fn one(key: Key, value: &str) -> Result<Self, String> {
        Ok(Self { values: Values::from_iter([(key, key.parse(value)?)]), is_copy: false })
    }

    pub fn add(&mut self, name: &str, value: &str) -> Result<(), String> {
        if name.eq_ignore_ascii_case("state") {
            self.is_copy = true;
        } else {
            let key = Key::named(name)?;
            self.values.set(key, key.parse(value)?);
        }
        Ok(())
    }

    pub fn get(&self, key: Key) -> Option<&str> {
        self.values.get(key)
    }

    /// For a new session, in whose form a blank leaves what it starts with.
    pub fn without_blanks(&self) -> Self {
        Self { values: self.values.iter().filter(|(_, value)| !value.is_empty()).collect(), ..*self }
    }

    /// For a copy that takes the place of `cfg`: a line that was deleted from it asks for the default.
    pub fn with_deletions(&self) -> Self {
        let value = |key: Key| self.get(key).or(self.is_copy.then_some(""));
        Self { values: Key::ALL.iter().filter_map(|&key| Some((key, value(key)?))).collect(), ..*self }
    }
}
