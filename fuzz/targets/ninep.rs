//! 9P messages of both dialects, and listings: what is decoded comes back the same from its own bytes.

#![no_main]

use std::fmt::Debug;

use bytes::{Bytes, BytesMut};
use ninep::wire::{self, Dirent, Entry, Field, Message};
use tokio_util::codec::Decoder;

fn message(frame: Bytes) {
    let Ok((tag, Ok(message))) = Message::decode(frame) else { return };
    let mut out = BytesMut::new();
    message.encode(tag, &mut out);
    let frame = wire::frames().decode(&mut out).unwrap().unwrap();
    assert!(out.is_empty());
    assert_eq!(Message::decode(frame.freeze()).unwrap(), (tag, Ok(message)));
}

fn listing<T: Field + PartialEq + Debug>(mut bytes: Bytes, size: fn(&T) -> usize) {
    while let Some(entry) = T::take(&mut bytes) {
        let mut out = BytesMut::new();
        entry.put(&mut out);
        assert_eq!(out.len(), size(&entry));
        assert_eq!(T::take(&mut out.freeze()), Some(entry));
    }
}

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let bytes = Bytes::copy_from_slice(data);
    message(bytes.clone());
    listing(bytes.clone(), Dirent::size);
    listing(bytes, |entry: &Entry| entry.size().into());
    let mut frames = wire::frames();
    let mut stream = BytesMut::from(data);
    while let Ok(Some(frame)) = frames.decode(&mut stream) {
        message(frame.freeze());
    }
});
