//! The name of a content: its SHA-256.

use std::fmt;
use std::io::{self, Read};

use ring::digest::{self, SHA256};
use serde::{Deserialize, Serialize};

/// How many bytes of a content are held at a time.
const PIECE: u64 = 1 << 20;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Id(pub [u8; 32]);

impl Id {
    pub fn of(content: &[u8]) -> Self {
        Self::from(digest::digest(&SHA256, content))
    }

    /// Passes all of `source` to `take`, and gives its id and size.
    pub fn of_stream(
        mut source: impl Read,
        mut take: impl FnMut(&[u8]) -> io::Result<()>,
    ) -> io::Result<(Self, u64)> {
        let mut hasher = digest::Context::new(&SHA256);
        // Without room to begin with, a small file would take ten reads.
        let mut piece = Vec::with_capacity(16 << 10);
        let mut size = 0u64;
        // A piece that is not full was the last.
        while size.is_multiple_of(PIECE) && source.by_ref().take(PIECE).read_to_end(&mut piece)? > 0 {
            hasher.update(&piece);
            take(&piece)?;
            size += piece.len() as u64;
            piece.clear();
        }
        Ok((hasher.finish().into(), size))
    }
}

impl From<digest::Digest> for Id {
    fn from(digest: digest::Digest) -> Self {
        Self(digest.as_ref().try_into().unwrap_or_default())
    }
}

impl fmt::Display for Id {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(f, "{byte:02x}"))
    }
}
