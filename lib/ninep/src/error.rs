//! Errors are text in 9P2000 and numbers in Linux. One type is both.

use std::{fmt, io};

use libc::{
    EACCES, EBADF, EBUSY, EDEADLK, EEXIST, EFBIG, EINTR, EINVAL, EIO, EISDIR, ELOOP, EMFILE, ENAMETOOLONG,
    ENOENT, ENOSPC, ENOTCONN, ENOTDIR, ENOTEMPTY, EOPNOTSUPP, EROFS, EXDEV,
};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Shown as `WORDS: detail`, where the words stand for the errno.
#[derive(Clone, Debug, PartialEq)]
pub struct Error {
    pub errno: i32,
    pub detail: String,
}

/// The words are those from which 9pfuse guesses an errno.
const WORDS: &[(i32, &str)] = &[
    (ENOENT, "not found"),
    (EACCES, "permission denied"),
    (EEXIST, "already exists"),
    (EINVAL, "invalid"),
    (EBUSY, "busy"),
    (EROFS, "no permission to write"),
    (ENOTDIR, "not a directory"),
    (EISDIR, "is a directory"),
    (ENOTEMPTY, "directory not empty"),
    (EFBIG, "too large"),
    (ENOSPC, "no space"),
    (EMFILE, "too many"),
    (ENAMETOOLONG, "name too long"),
    (EDEADLK, "deadlock"),
    (ELOOP, "cycle"),
    (EXDEV, "cross-directory rename"),
    (EBADF, "bad fid"),
    (EINTR, "interrupted"),
    (ENOTCONN, "not connected"),
    (EOPNOTSUPP, "not supported"),
    (EIO, "failed"),
];

/// What foreign servers say.
const FOREIGN: &[(i32, &str)] = &[
    (ENOENT, "not exist"),
    (ENOENT, "no such"),
    (EACCES, "permission"),
    (EEXIST, "exists"),
    (EBUSY, "in use"),
];

impl Error {
    pub fn new(errno: i32, detail: impl fmt::Display) -> Self {
        Self { errno, detail: detail.to_string() }
    }

    pub fn not_found(detail: impl fmt::Display) -> Self {
        Self::new(ENOENT, detail)
    }

    pub fn denied(detail: impl fmt::Display) -> Self {
        Self::new(EACCES, detail)
    }

    pub fn exists(detail: impl fmt::Display) -> Self {
        Self::new(EEXIST, detail)
    }

    pub fn invalid(detail: impl fmt::Display) -> Self {
        Self::new(EINVAL, detail)
    }

    pub fn busy(detail: impl fmt::Display) -> Self {
        Self::new(EBUSY, detail)
    }

    pub fn too_large(detail: impl fmt::Display) -> Self {
        Self::new(EFBIG, detail)
    }

    pub fn failed(detail: impl fmt::Display) -> Self {
        Self::new(EIO, detail)
    }

    /// Says what the error is about, ahead of its detail.
    pub fn about(self, subject: impl fmt::Display) -> Self {
        if self.detail.is_empty() {
            Self::new(self.errno, subject)
        } else {
            Self::new(self.errno, format!("{subject}: {}", self.detail))
        }
    }

    /// Reads the text of an Rerror.
    pub fn parse(text: &str) -> Self {
        let (words, detail) = text.split_once(": ").unwrap_or((text, ""));
        if let Some(&(errno, _)) = WORDS.iter().find(|(_, known)| *known == words) {
            return Self::new(errno, detail);
        }
        let lower = text.to_lowercase();
        let guess = FOREIGN.iter().chain(WORDS).find(|(_, known)| lower.contains(known));
        Self::new(guess.map_or(EIO, |&(errno, _)| errno), text)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match WORDS.iter().find(|(errno, _)| *errno == self.errno) {
            Some((_, words)) => f.write_str(words)?,
            None => f.write_str(&nix::errno::Errno::from_raw(self.errno).desc().to_lowercase())?,
        }
        if self.detail.is_empty() { Ok(()) } else { write!(f, ": {}", self.detail) }
    }
}

impl std::error::Error for Error {}

impl From<io::Error> for Error {
    fn from(error: io::Error) -> Self {
        match (error.raw_os_error(), error.kind()) {
            (Some(errno), _) => Self::new(errno, ""),
            (_, io::ErrorKind::PermissionDenied) => Self::denied(error),
            (_, io::ErrorKind::NotFound) => Self::not_found(error),
            _ => Self::failed(error),
        }
    }
}
