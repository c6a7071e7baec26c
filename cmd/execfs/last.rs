//! Keeps the result of a costly function for as long as it is asked the same thing.

use std::sync::Arc;

use ninep::Result;
use parking_lot::Mutex;

pub struct Last<K, V>(Mutex<Option<(K, Arc<V>)>>);

impl<K: PartialEq, V> Last<K, V> {
    pub fn new() -> Self {
        Self(Mutex::new(None))
    }

    /// Returns the last value if it was made for `key`, and else a new one. This blocks while another is made.
    pub fn get(&self, key: K, make: impl FnOnce(&K) -> Result<V>) -> Result<Arc<V>> {
        let mut last = self.0.lock();
        if let Some((_, value)) = last.as_ref().filter(|(known, _)| *known == key) {
            return Ok(value.clone());
        }
        let value = Arc::new(make(&key)?);
        Ok(last.insert((key, value)).1.clone())
    }
}
