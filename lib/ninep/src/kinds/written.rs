//! What has been written to one open file.

use futures_util::future::BoxFuture;

use crate::{Error, Result};

/// A server's function, bound to its directory.
pub(crate) type Call<In, Out> = Box<dyn Fn(In) -> BoxFuture<'static, Result<Out>> + Send + Sync>;

/// The most that commands, a message or a query may hold, unless their row says otherwise.
pub(crate) const LIMIT: usize = 8 << 20;

/// Adds to what has been written. Going past `limit` drops all of it.
pub(super) fn append(written: &mut Vec<u8>, data: &[u8], limit: usize) -> Result<()> {
    if written.len() + data.len() > limit {
        *written = Vec::new();
        return Err(Error::too_large(format!("the limit is {limit} bytes")));
    }
    written.extend_from_slice(data);
    Ok(())
}
