//! The hash by which a repository names its objects.

use anyhow::{Result, anyhow};
use gix_hash::Kind;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Hash(pub(crate) Kind);

impl Hash {
    pub(crate) const SHA1: Self = Self(Kind::Sha1);
    pub(crate) const SHA256: Self = Self(Kind::Sha256);

    /// Returns the hash that gave this id, or the name of this pack.
    pub(crate) fn of(name: &str) -> Self {
        if name.len() >= Kind::Sha256.len_in_hex() { Self::SHA256 } else { Self::SHA1 }
    }

    /// Returns its name in a config.
    pub(crate) fn name(self) -> &'static str {
        if self == Self::SHA256 { "sha256" } else { "sha1" }
    }

    /// Returns the id of the blob with this content. Like git, it refuses content that is made to collide.
    pub fn blob_id(self, content: &[u8]) -> Result<String> {
        let id = gix_object::compute_hash(self.0, gix_object::Kind::Blob, content);
        Ok(id.map_err(|error| anyhow!("{error}"))?.to_string())
    }

    /// Returns the id that stands for no object.
    pub fn null_id(self) -> String {
        self.0.null().to_string()
    }
}
