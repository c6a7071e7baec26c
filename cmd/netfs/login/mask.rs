//! Takes the user's secrets out of a server's reply.

use std::io::{self, Write};

use bytes::Bytes;
use flate2::write::MultiGzDecoder;
use futures_util::{StreamExt, TryStreamExt, stream};
use http_body_util::BodyDataStream;
use hyper::Response;
use hyper::body::Incoming;
use hyper::header::{self, HeaderValue};
use memchr::memmem;

use crate::body::{self, Body};
use crate::destination::{Refusal, failed};

/// So many compressed bytes are unpacked at once. They can grow a thousandfold.
const PACKED_PIECE: usize = 4096;

/// Replaces each byte of a secret by a star, so that lengths stay true.
pub struct Mask {
    secrets: Vec<Vec<u8>>,
    /// The end of what has been read, which may be the start of a secret, as it came and as it will be passed on.
    held: Vec<u8>,
    held_masked: Vec<u8>,
}

impl Mask {
    /// It also knows the other spellings of each secret.
    pub fn new(secrets: &[String]) -> Self {
        let spellings = text::Secrets::new(secrets.iter().map(String::as_str)).into_spellings();
        Self::of_spellings(spellings)
    }

    fn of_spellings(spellings: Vec<String>) -> Self {
        let secrets = spellings.into_iter().map(String::into_bytes).collect();
        Self { secrets, held: Vec::new(), held_masked: Vec::new() }
    }

    /// Takes the next piece of a text, and returns what can be passed on by now.
    fn push(&mut self, piece: &[u8]) -> Vec<u8> {
        self.held.extend(piece);
        self.held_masked.extend(piece);
        let mut unsure = 0;
        for secret in &self.secrets {
            let mut from = 0;
            while let Some(at) = memmem::find(&self.held[from..], secret).map(|at| from + at) {
                self.held_masked[at..at + secret.len()].fill(b'*');
                from = at + 1;
            }
            let begun = (1..secret.len()).rev().find(|&length| self.held.ends_with(&secret[..length]));
            unsure = unsure.max(begun.unwrap_or(0));
        }
        let sure = self.held.len() - unsure;
        self.held.drain(..sure);
        let rest = self.held_masked.split_off(sure);
        std::mem::replace(&mut self.held_masked, rest)
    }

    /// Takes the last piece of a text, and returns all that is left of it.
    fn finish(&mut self, piece: &[u8]) -> Vec<u8> {
        let mut masked = self.push(piece);
        self.held.clear();
        masked.append(&mut self.held_masked);
        masked
    }

    /// Returns the reply without the secrets. Its reason phrase and its trailers are left out.
    pub fn apply(mut self, reply: Response<Incoming>) -> Result<Response<Body>, Refusal> {
        let (mut head, content) = reply.into_parts();
        let codings =
            [header::CONTENT_ENCODING, header::TRANSFER_ENCODING].map(|name| head.headers.get_all(name));
        let codings = codings.iter().flatten().flat_map(|value| value.as_bytes().split(|&byte| byte == b','));
        let mut codings = Vec::from_iter(codings.map(|coding| coding.trim_ascii().to_ascii_lowercase()));
        codings.retain(|coding| !matches!(&coding[..], b"" | b"identity" | b"chunked"));
        let unpacker = match &codings[..] {
            [] => None,
            [coding] if coding.ends_with(b"gzip") => Some(MultiGzDecoder::new(Vec::new())),
            _ => {
                return Err(failed(
                    "the reply is compressed in a way that cannot be checked for the user's secret",
                ));
            }
        };
        if unpacker.is_some() {
            head.headers.remove(header::CONTENT_ENCODING);
            head.headers.remove(header::CONTENT_LENGTH);
        }
        head.headers.remove(header::TRANSFER_ENCODING);
        let mut masked = Response::builder().status(head.status);
        for (name, value) in &head.headers {
            // A name has lost its letter case, which a command could guess.
            let is_in_name =
                |secret: &Vec<u8>| memmem::find(name.as_ref(), &secret.to_ascii_lowercase()).is_some();
            if !self.secrets.iter().any(is_in_name) {
                masked = masked
                    .header(name, HeaderValue::from_bytes(&self.finish(value.as_bytes())).map_err(failed)?);
            }
        }
        let step = if unpacker.is_some() { PACKED_PIECE } else { usize::MAX };
        let pieces = BodyDataStream::new(content).map_err(io::Error::other).map_ok(move |data| {
            stream::iter(Vec::from_iter(data.chunks(step).map(|piece| Ok(Some(data.slice_ref(piece))))))
        });
        let mut filter = Filter { mask: self, unpacker, is_empty: true };
        let pieces = pieces.try_flatten().chain(stream::iter([Ok(None)]));
        masked
            .body(body::streamed(pieces.map(move |piece: io::Result<_>| filter.pass(piece?))))
            .map_err(failed)
    }
}

/// Unpacks and masks one body.
struct Filter {
    mask: Mask,
    unpacker: Option<MultiGzDecoder<Vec<u8>>>,
    is_empty: bool,
}

impl Filter {
    /// Takes the next piece, or None at the end.
    fn pass(&mut self, piece: Option<Bytes>) -> io::Result<Bytes> {
        self.is_empty &= piece.is_none();
        let plain = match (&mut self.unpacker, &piece) {
            (Some(unpacker), _) if !self.is_empty => {
                match &piece {
                    Some(piece) => unpacker.write_all(piece)?,
                    None => unpacker.try_finish()?,
                }
                std::mem::take(unpacker.get_mut()).into()
            }
            _ => piece.clone().unwrap_or_default(),
        };
        Ok(if piece.is_some() { self.mask.push(&plain) } else { self.mask.finish(&plain) }.into())
    }
}

#[cfg(test)]
mod tests {
    use super::Mask;

    #[test]
    fn a_text_is_masked_alike_however_it_is_cut() {
        let mut random = fastrand::Rng::with_seed(7);
        for _ in 0..2000 {
            let mut word =
                |most| String::from_iter((0..random.usize(1..most)).map(|_| random.char('a'..='c')));
            let (secrets, text) = ([word(6), word(6)], word(60));
            let mut expected = text.clone().into_bytes();
            for (at, secret) in (0..text.len()).flat_map(|at| secrets.iter().map(move |secret| (at, secret)))
            {
                if text[at..].starts_with(secret) {
                    expected[at..at + secret.len()].fill(b'*');
                }
            }
            let mut mask = Mask::of_spellings(secrets.to_vec());
            let mut masked =
                Vec::from_iter(text.as_bytes().chunks(random.usize(1..9)).flat_map(|piece| mask.push(piece)));
            masked.extend(mask.finish(b""));
            assert_eq!(masked, expected, "{secrets:?} in {text}");
        }
    }

    #[test]
    fn a_secret_is_known_in_json_in_a_url_and_in_base64() {
        let masked = Mask::new(&["a/b\"c".into()]).finish(br#"a\/b\"c a%2Fb%22c YS9iImM= a/b"#);
        assert_eq!(masked, b"******* ********* ******** a/b");
    }
}
