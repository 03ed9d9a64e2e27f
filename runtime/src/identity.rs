//! What makes an item the same item after a redelivery or a resume.

use std::fmt;
use std::hash::{BuildHasher, Hasher, RandomState};
use std::num::NonZeroU128;
use std::time::SystemTime;

use siphasher::sip128::{Hash128, Hasher128, SipHasher13};

/// Names one item of a source for good: a message id, or a file and an offset.
///
/// It is a 128-bit digest, the same on every machine and in every version.
///
/// ```
/// # use steadline::Identity;
/// let (partition, offset) = (3_u64, 1042_u64);
/// let identity = Identity::from("orders").and(partition).and(offset);
/// assert_ne!(identity, Identity::from("orders").and(offset).and(partition));
/// ```
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct Identity(NonZeroU128);

impl Identity {
    /// The identity of `part` within this one.
    #[must_use]
    #[inline]
    pub fn and(self, part: impl Into<Self>) -> Self {
        let mut hasher = self.hasher();
        hasher.write(&part.into().0.get().to_le_bytes());
        Self::finish(&hasher)
    }

    pub(crate) fn random() -> Self {
        let half = || RandomState::new().hash_one(SystemTime::now());
        Self::from(half()).and(half())
    }

    /// One of a series that is named by this digest. It is far cheaper than [`and`](Self::and), and
    /// as distinct, but the order of several parts would be lost.
    #[inline]
    pub(crate) fn plus(self, part: impl Into<Self>) -> Self {
        NonZeroU128::new(self.0.get().wrapping_add(part.into().0.get())).map_or(self, Self)
    }

    /// A random number for one repeat of one subject, with this as the seed.
    pub(crate) fn draw(self, subject: u64, repeat: u32) -> u64 {
        self.and(subject).and(u64::from(repeat)).low_bits()
    }

    pub(crate) fn low_bits(self) -> u64 {
        self.0.get() as u64
    }

    #[inline]
    fn hasher(self) -> SipHasher13 {
        SipHasher13::new_with_keys(self.0.get() as u64, (self.0.get() >> 64) as u64)
    }

    #[inline]
    fn finish(hasher: &SipHasher13) -> Self {
        let Hash128 { h1, h2 } = hasher.finish128();
        let digest = u128::from(h2) << 64 | u128::from(h1);
        Self(NonZeroU128::new(digest).unwrap_or(NonZeroU128::MAX))
    }
}

impl From<u64> for Identity {
    #[inline]
    fn from(number: u64) -> Self {
        // A number is its own identity; the high bit keeps it from being zero.
        const HIGH_BIT: NonZeroU128 = NonZeroU128::new(1 << 127).unwrap();
        Self(HIGH_BIT | u128::from(number))
    }
}

impl<Bytes: AsRef<[u8]> + ?Sized> From<&Bytes> for Identity {
    fn from(bytes: &Bytes) -> Self {
        let mut hasher = SipHasher13::new();
        hasher.write(bytes.as_ref());
        Self::finish(&hasher)
    }
}

impl From<String> for Identity {
    fn from(text: String) -> Self {
        Self::from(&text)
    }
}

/// An idempotency key, from [`Context::key`](crate::Context::key). It displays as a UUID.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(u128);

impl Key {
    pub(crate) fn new(identity: Identity) -> Self {
        // The version and variant of a custom UUID, so that strict parsers accept it.
        const FIXED: u128 = 0xf << 76 | 0b11 << 62;
        const VERSION_8: u128 = 0x8 << 76 | 0b10 << 62;
        Self(identity.0.get() & !FIXED | VERSION_8)
    }

    pub(crate) fn from_u128(number: u128) -> Self {
        Self(number)
    }

    /// The key as a number, in the order of its text.
    pub fn as_u128(self) -> u128 {
        self.0
    }
}

impl fmt::Display for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let hex = format!("{:032x}", self.0);
        let groups = [0..8, 8..12, 12..16, 16..20, 20..32].map(|group| &hex[group]);
        f.pad(&groups.join("-"))
    }
}

impl fmt::Debug for Key {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
