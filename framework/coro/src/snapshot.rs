//! Frames as bytes.
//!
//! A snapshot is the body's fingerprint, the state's index and its fields in
//! postcard's encoding, then a checksum of all that.

use alloc::vec::Vec;
use core::{any, fmt, mem};

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

use crate::Frame;
use crate::support::Machine;

/// The body of a `#[coro(snapshot)]` function.
///
/// Its [`Frame`] has [`snapshot`](Frame::snapshot) and [`restore`](Frame::restore),
/// and works with any serde format. A snapshot is not storage: any edit of the
/// function, and possibly another compiler, makes it unreadable.
pub trait Snapshot: Sized {
    #[doc(hidden)]
    fn encode(&self) -> Result<Vec<u8>, SnapshotError>;
    #[doc(hidden)]
    fn decode(bytes: &[u8]) -> Result<Self, SnapshotError>;
}

/// Why a frame could not be saved or restored.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum SnapshotError {
    /// The bytes are damaged, cut short, or no snapshot.
    Corrupt,
    /// The snapshot is of another function, or of another version of this one or one it awaits.
    OtherVersion,
    /// A stored value's `Serialize` failed.
    Unserializable,
}

impl<B: Snapshot> Frame<B> {
    /// Saves the frame as it stands.
    pub fn snapshot(&self) -> Result<Vec<u8>, SnapshotError> {
        self.0.encode()
    }

    /// Replaces the frame with a saved one. On an error it is left as it was.
    pub fn restore(&mut self, snapshot: &[u8]) -> Result<(), SnapshotError> {
        self.0 = B::decode(snapshot)?;
        Ok(())
    }
}

impl<B: Snapshot> Serialize for Frame<B> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let bytes = self.snapshot().map_err(serde::ser::Error::custom)?;
        bytes.serialize(serializer)
    }
}

impl<'de, B: Snapshot> Deserialize<'de> for Frame<B> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let bytes = Vec::deserialize(deserializer)?;
        B::decode(&bytes).map(Self).map_err(serde::de::Error::custom)
    }
}

impl fmt::Display for SnapshotError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Corrupt => "the snapshot is corrupt",
            Self::OtherVersion => "the snapshot is of another coroutine, or another version of it",
            Self::Unserializable => "a value in the frame could not be serialised",
        })
    }
}

impl core::error::Error for SnapshotError {}

impl<S: Save, F: Copy, R> Snapshot for Machine<S, F, R> {
    fn encode(&self) -> Result<Vec<u8>, SnapshotError> {
        let mut writer = Writer(Vec::new());
        writer.write(&fingerprint::<S>())?;
        self.state.save(&mut writer)?;
        let Writer(mut bytes) = writer;
        bytes.extend(hash(&bytes).to_le_bytes());
        Ok(bytes)
    }

    fn decode(bytes: &[u8]) -> Result<Self, SnapshotError> {
        let (payload, _) = bytes
            .split_last_chunk()
            .filter(|(payload, checksum)| hash(payload).to_le_bytes() == **checksum)
            .ok_or(SnapshotError::Corrupt)?;
        let mut reader = Reader(payload);
        if reader.read::<u64>()? != fingerprint::<S>() {
            return Err(SnapshotError::OtherVersion);
        }
        let state = S::load(&mut reader)?;
        if !reader.0.is_empty() {
            return Err(SnapshotError::OtherVersion);
        }
        Ok(Self::new(state, step_closure()))
    }
}

/// A nested frame is restored with no call to take its closure from, and closures lack `Default`.
#[expect(unsafe_code)]
fn step_closure<F: Copy>() -> F {
    const { assert!(size_of::<F>() == 0) };
    // SAFETY: A `Snapshot` type is only ever the return type of a `#[coro]` function, so `F`
    // is its step closure. That captures nothing, so it has one value and no invariant.
    unsafe { mem::zeroed() }
}

/// The state's type name adds the function's path and the types that it stores.
fn fingerprint<S: Save>() -> u64 {
    S::SOURCE_HASH ^ hash(any::type_name::<S>().as_bytes())
}

/// FNV-1a, which notices every change of a single byte.
fn hash(bytes: &[u8]) -> u64 {
    bytes.iter().fold(0xcbf2_9ce4_8422_2325, |hash, &byte| {
        (hash ^ u64::from(byte)).wrapping_mul(0x100_0000_01b3)
    })
}

/// A state enum whose fields can all be saved.
#[doc(hidden)]
pub trait Save: Sized {
    const SOURCE_HASH: u64;

    fn save(&self, writer: &mut Writer) -> Result<(), SnapshotError>;
    fn load(reader: &mut Reader<'_>) -> Result<Self, SnapshotError>;
}

#[doc(hidden)]
pub trait Field: Serialize + DeserializeOwned {}

impl<T: Serialize + DeserializeOwned> Field for T {}

#[doc(hidden)]
pub struct Writer(Vec<u8>);

#[doc(hidden)]
impl Writer {
    pub fn write<T: Field>(&mut self, field: &T) -> Result<(), SnapshotError> {
        self.0 = postcard::to_extend(field, mem::take(&mut self.0))
            .map_err(|_| SnapshotError::Unserializable)?;
        Ok(())
    }
}

#[doc(hidden)]
pub struct Reader<'a>(&'a [u8]);

impl Reader<'_> {
    /// The checksum has passed, so bytes that do not fit were written by other code.
    pub fn read<T: Field>(&mut self) -> Result<T, SnapshotError> {
        let (field, rest) =
            postcard::take_from_bytes(self.0).map_err(|_| SnapshotError::OtherVersion)?;
        self.0 = rest;
        Ok(field)
    }
}
