//! What each kind of reply to the kernel is made from.

use std::time::Duration;

use bytes::Bytes;
use fuser::{
    Errno, FileAttr, FileHandle, FopenFlags, Generation, ReplyAttr, ReplyCreate, ReplyData, ReplyEmpty,
    ReplyEntry, ReplyOpen, ReplyWrite,
};

use crate::tree::Entry;

pub(crate) trait Reply: Send + 'static {
    type Value;

    fn send(self, outcome: Result<Self::Value, Errno>);
}

macro_rules! replies {
    ($($kind:ty: $value:ty => |$reply:ident, $parts:pat_param| $send:expr;)*) => {$(
        impl Reply for $kind {
            type Value = $value;

            fn send(self, outcome: Result<$value, Errno>) {
                let $reply = self;
                match outcome {
                    Ok($parts) => $send,
                    Err(errno) => $reply.error(errno),
                }
            }
        }
    )*};
}

replies! {
    ReplyEmpty: () => |reply, ()| reply.ok();
    ReplyData: Bytes => |reply, data| reply.data(&data);
    ReplyWrite: u32 => |reply, count| reply.written(count);
    ReplyAttr: (Duration, FileAttr) => |reply, (ttl, attr)| reply.attr(&ttl, &attr);
    ReplyOpen: (FileHandle, FopenFlags) => |reply, (id, flags)| reply.opened(id, flags);
    ReplyEntry: Entry => |reply, it| reply.entry_with_ttls(&it.attr_ttl, &it.name_ttl, &it.attr, Generation(0));
    ReplyCreate: (Entry, (FileHandle, FopenFlags)) => |reply, (it, (id, flags))|
        reply.created_with_ttls(&it.attr_ttl, &it.name_ttl, &it.attr, Generation(0), id, flags);
}
