//! Some keys, each with a value.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::keys::Key;

type ByName = BTreeMap<String, String>;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "ByName", into = "ByName")]
pub struct Values(BTreeMap<Key, String>);

impl Values {
    pub fn get(&self, key: Key) -> Option<&str> {
        self.0.get(&key).map(String::as_str)
    }

    pub fn has(&self, key: Key) -> bool {
        self.0.contains_key(&key)
    }

    /// `value` has been through [`Key::parse`], unless the key's values are text.
    pub fn set(&mut self, key: Key, value: impl Into<String>) {
        self.0.insert(key, value.into());
    }

    pub fn remove(&mut self, key: Key) {
        self.0.remove(&key);
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (Key, &str)> {
        self.0.iter().map(|(key, value)| (*key, value.as_str()))
    }
}

impl<V: Into<String>> FromIterator<(Key, V)> for Values {
    fn from_iter<I: IntoIterator<Item = (Key, V)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(key, value)| (key, value.into())).collect())
    }
}

/// A limit that cannot be read must not pass for no limit.
impl TryFrom<ByName> for Values {
    type Error = String;

    fn try_from(stored: ByName) -> Result<Self, String> {
        let read = |(name, value): (String, String)| {
            let key = Key::named(&name)?;
            Ok((key, if key.is_text() { value } else { key.parse(&value)? }))
        };
        stored.into_iter().map(read).collect()
    }
}

impl From<Values> for ByName {
    fn from(values: Values) -> Self {
        values.0.into_iter().map(|(key, value)| (key.name().to_owned(), value)).collect()
    }
}
