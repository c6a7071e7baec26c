//! Errors are text in 9P2000 and numbers in Linux. One type is both.

use std::{fmt, io};

use libc::{
    EACCES, EBADF, EBUSY, EDEADLK, EDQUOT, EEXIST, EFBIG, EINTR, EINVAL, EIO, EISDIR, ELOOP, EMFILE,
    ENAMETOOLONG, ENOENT, ENOSPC, ENOTCONN, ENOTDIR, ENOTEMPTY, EOPNOTSUPP, EPERM, EROFS, EXDEV,
};

pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Shown as `WORDS: detail`, where the words stand for the errno.
#[derive(Clone, Debug, PartialEq)]
pub struct Error {
    pub errno: i32,
    pub detail: String,
    /// The detail is a sentence about something that does not exist, and not merely its name.
    is_unknown: bool,
}

/// An errno, our words for it, and the phrase by which Linux's v9fs knows it.
const WORDS: &[(i32, &str, &str)] = &[
    (ENOENT, "not found", "No such file or directory"),
    (EACCES, "permission denied", "Permission denied"),
    (EPERM, "not permitted", "Operation not permitted"),
    (EEXIST, "already exists", "File exists"),
    (EINVAL, "invalid", "Invalid argument"),
    (EBUSY, "busy", "Device or resource busy"),
    (EROFS, "no permission to write", "Read-only file system"),
    (ENOTDIR, "not a directory", "Not a directory"),
    (EISDIR, "is a directory", "Is a directory"),
    (ENOTEMPTY, "directory not empty", "Directory not empty"),
    (EFBIG, "too large", "File too large"),
    (ENOSPC, "no space", "No space left on device"),
    (EDQUOT, "quota exceeded", "Disk quota exceeded"),
    (EMFILE, "too many", "Too many open files"),
    (ENAMETOOLONG, "name too long", "File name too long"),
    (EDEADLK, "deadlock", "Resource deadlock avoided"),
    (ELOOP, "cycle", "Too many levels of symbolic links"),
    (EXDEV, "cross-directory rename", "Invalid cross-device link"),
    (EBADF, "bad fid", "Bad file descriptor"),
    (EINTR, "interrupted", "Interrupted system call"),
    (ENOTCONN, "not connected", "Transport endpoint is not connected"),
    (EOPNOTSUPP, "not supported", "Operation not supported"),
    (EIO, "failed", IO_PHRASE),
];

const IO_PHRASE: &str = "Input/output error";
/// The word by which an [`Error::unknown`] stays one when it crosses a connection.
const UNKNOWN: &str = "unknown";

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
        Self { errno, detail: detail.to_string(), is_unknown: false }
    }

    pub fn not_found(detail: impl fmt::Display) -> Self {
        Self::new(ENOENT, detail)
    }

    /// Like [`Self::not_found`], but takes a whole sentence, which a person is shown with no words before it.
    pub fn unknown(sentence: impl fmt::Display) -> Self {
        Self { is_unknown: true, ..Self::not_found(sentence) }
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
            Self { detail: format!("{subject}: {}", self.detail), ..self }
        }
    }

    /// The errno alone, as text that clients of plain 9P2000 turn back into one. v9fs needs an exact match.
    pub fn phrase(&self) -> &'static str {
        WORDS.iter().find(|(errno, ..)| *errno == self.errno).map_or(IO_PHRASE, |(.., phrase)| phrase)
    }

    /// Without the words that only stand for the errno, where the detail says all.
    pub fn cause(&self) -> String {
        let says_all = (self.is_unknown || matches!(self.errno, EINVAL | EIO)) && !self.detail.is_empty();
        if says_all { self.detail.clone() } else { self.to_string() }
    }

    /// Reads the text of an Rerror.
    pub fn parse(text: &str) -> Self {
        let (start, detail) = text.split_once(": ").unwrap_or((text, ""));
        if start == UNKNOWN {
            return Self::unknown(detail);
        }
        if let Some(&(errno, ..)) = WORDS.iter().find(|(_, words, phrase)| [*words, *phrase].contains(&start))
        {
            return Self::new(errno, detail);
        }
        let lower = text.to_lowercase();
        let mut known = FOREIGN.iter().copied().chain(WORDS.iter().map(|&(errno, words, _)| (errno, words)));
        Self::new(known.find(|(_, words)| lower.contains(words)).map_or(EIO, |(errno, _)| errno), text)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match WORDS.iter().find(|(errno, ..)| *errno == self.errno) {
            _ if self.is_unknown => f.write_str(UNKNOWN)?,
            Some((_, words, _)) => f.write_str(words)?,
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
            (_, io::ErrorKind::FileTooLarge) => Self::too_large(error),
            _ => Self::failed(error),
        }
    }
}
