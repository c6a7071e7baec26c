//! The frames of execfs's `run`: any output reads back, and how a stream is split makes no difference.

#![no_main]

#[path = "../../lib/job/src/frame.rs"]
#[allow(dead_code, reason = "notes and questions are read, and not written")]
mod frame;

use bytes::BytesMut;
use frame::{Frame, Output};
use ollie_fuzz::pieces;

/// Up to the exit, or the first error.
fn read<'a>(pieces: impl IntoIterator<Item = &'a [u8]>) -> Vec<ninep::Result<Output>> {
    let mut buffer = BytesMut::new();
    let mut outputs = Vec::new();
    for piece in pieces {
        buffer.extend_from_slice(piece);
        while let Some(output) = frame::decode(&mut buffer).transpose() {
            outputs.push(output);
            if let Some(Ok(Output::Exit(_)) | Err(_)) = outputs.last() {
                return outputs;
            }
        }
    }
    outputs
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    assert_eq!(read(pieces(data)), read([data]));

    let code = data.first_chunk().copied().map_or(0, i32::from_le_bytes);
    let written = [Frame::Out(data), Frame::Err(data), Frame::Exit(code)].map(Frame::encode).concat();
    let body = || data.to_vec().into();
    let expected = [Output::Stdout(body()), Output::Stderr(body()), Output::Exit(code)];
    assert_eq!(read(pieces(&written)), expected.map(Ok));

    let cause = String::from_utf8_lossy(data);
    assert_eq!(read([&Frame::Error(&cause).encode()[..]]), [Err(ninep::Error::parse(&cause))]);
});
