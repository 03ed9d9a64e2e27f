//! Reads an option from a constant of any type that makes sense for it.
//!
//! Trait methods cannot be called in a constant, so a trait picks a reader, whose method can.

use std::marker::PhantomData;
use std::time::Duration;

use crate::options::{ItemRetry, MaxFailures, NodeRestart, NodeRetry, Options};
use crate::resilience::Backoff;

impl Options {
    /// Fails the build, at the caller, if anything is wrong with the option at `path`.
    #[track_caller]
    pub const fn assert_valid(&self, path: &str, except: &[&str]) {
        if let Some(problem) = self.problem(path, except) {
            panic!("{}", problem);
        }
    }
}

#[diagnostic::on_unimplemented(
    message = "this option cannot be set from a `{Self}`",
    label = "expected `{For}`",
    note = "a count is a `u32`, `u64` or `usize`, and a backoff is a `Backoff` or a `fn(u32) -> Duration`"
)]
pub trait ValueOf<For> {
    type Reader;
    const READER: Self::Reader;
}

pub struct Reader<T, For>(PhantomData<(T, For)>);

/// The reader for `value`.
pub const fn reader<For, T: ValueOf<For>>(_value: &T) -> T::Reader {
    T::READER
}

macro_rules! read {
    ($from:ty => $for:ty, |$value:ident| $convert:expr) => {
        #[diagnostic::do_not_recommend]
        impl ValueOf<$for> for $from {
            type Reader = Reader<$from, $for>;
            const READER: Self::Reader = Reader(PhantomData);
        }

        impl Reader<$from, $for> {
            pub const fn read(self, $value: $from) -> $for {
                $convert
            }
        }
    };
}

const fn saturate(count: u64) -> u32 {
    if count > u32::MAX as u64 {
        u32::MAX
    } else {
        count as u32
    }
}

macro_rules! read_counts {
    ($($count:ty),*) => {$(
        read!($count => u32, |count| saturate(count as u64));
        read!($count => u64, |count| count as u64);
        read!($count => usize, |count| saturate(count as u64) as usize);
        read!($count => ItemRetry, |count| ItemRetry::new(saturate(count as u64)));
        read!($count => NodeRestart, |count| NodeRestart::new(saturate(count as u64)));
        read!($count => NodeRetry, |count| NodeRetry::new(saturate(count as u64)));
        read!($count => MaxFailures, |count| MaxFailures::new(count as u64));
    )*};
}

read_counts!(u8, u16, u32, u64, usize);
read!(ItemRetry => ItemRetry, |whole| whole);
read!(NodeRestart => NodeRestart, |whole| whole);
read!(NodeRetry => NodeRetry, |whole| whole);
read!(MaxFailures => MaxFailures, |whole| whole);
read!(Backoff => Backoff, |whole| whole);

type Delay = fn(u32) -> Duration;

#[diagnostic::do_not_recommend]
impl<F: Fn(u32) -> Duration> ValueOf<Backoff> for F {
    type Reader = Reader<Delay, Backoff>;
    const READER: Self::Reader = Reader(PhantomData);
}

impl Reader<Delay, Backoff> {
    pub const fn read(self, delay: Delay) -> Backoff {
        Backoff::custom(delay)
    }
}
