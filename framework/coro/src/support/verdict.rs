//! Asking rustc whether a local still has something to drop.
//!
//! A local that is not named after a wait must be kept for its destructor,
//! unless it has none or was consumed. A macro sees neither types nor moves, so
//! it asks in code that never runs, where method resolution on a [`Probe`]
//! answers with a type: [`Keep`] or [`Gone`]. `Gone` is uninhabited, which
//! makes the code that would store the local unreachable, and so exempt from
//! the check for moved values.

use core::marker::PhantomData;

use super::never;

/// The local may have something to drop.
pub struct Keep;

/// The local has nothing to drop.
#[derive(Clone, Copy)]
pub enum Gone {}

pub trait Verdict: Sized {
    type Kept<T>;
    type Or<V: Verdict>: Verdict;
    type And<V: Verdict>: Verdict;
    type Not: Verdict;

    const WITNESS: Option<Self>;

    fn keep<T>(self, local: T) -> Self::Kept<T>;

    fn either<V: Verdict>(self, _: V) -> Self::Or<V> {
        never()
    }

    fn both<V: Verdict>(self, _: V) -> Self::And<V> {
        never()
    }

    fn opposite(self) -> Self::Not {
        never()
    }
}

impl Verdict for Keep {
    type Kept<T> = T;
    type Or<V: Verdict> = Keep;
    type And<V: Verdict> = V;
    type Not = Gone;

    const WITNESS: Option<Self> = Some(Keep);

    #[inline(always)]
    fn keep<T>(self, local: T) -> T {
        local
    }
}

impl Verdict for Gone {
    type Kept<T> = Gone;
    type Or<V: Verdict> = V;
    type And<V: Verdict> = Gone;
    type Not = Keep;

    const WITNESS: Option<Self> = None;

    fn keep<T>(self, _: T) -> Gone {
        self
    }
}

#[inline(always)]
pub fn witness<V: Verdict>() -> Option<V> {
    V::WITNESS
}

/// Stands for a type in method resolution. Each question is a pair of traits:
/// the one on `Probe` wins where it applies, and the one on `&Probe` otherwise.
pub struct Probe<T: ?Sized>(PhantomData<fn(&T)>);

impl<T: ?Sized> Probe<T> {
    pub const UNKNOWN: Self = Self(PhantomData);

    pub fn of(_: &T) -> Self {
        Self::UNKNOWN
    }

    /// Makes two declarations of one local agree on its type.
    pub fn tie(&self, _: &T) {}
}

macro_rules! answer {
    ($name:ident::$method:ident -> $answer:ty, for [$($generics:tt)*] $probe:ty) => {
        pub trait $name<T: ?Sized> {
            fn $method(&self) -> $answer {
                never()
            }
        }

        impl<$($generics)*> $name<T> for $probe {}
    };
}
pub(super) use answer;

answer!(IsCopy::__owns -> Gone, for [T: Copy] Probe<T>);
answer!(IsBorrow::__owns -> Gone, for [T: ?Sized] Probe<&mut T>);
answer!(IsSpareBorrow::__owns -> Gone, for [T: ?Sized] Probe<Option<&mut T>>);
answer!(IsOwner::__owns -> Keep, for [T: ?Sized] &Probe<T>);

/// Names `Drop` as a bound: what matters is the impl, and not `needs_drop`.
#[expect(drop_bounds)]
mod destructor {
    use super::{Gone, Keep, Probe, never};

    answer!(HasDrop::__has_destructor -> Keep, for [T: Drop] Probe<T>);
    answer!(HasNoDrop::__has_destructor -> Gone, for [T] &Probe<T>);
}
pub use destructor::{HasDrop, HasNoDrop};

/// What a method returns in a probe if the local's own method of that name borrows.
///
/// Its name is advice, because rustc quotes it when a generic method consumes the local.
pub struct PutTheReceiverInBracesBeforeAWait;

pub trait IsBorrowed {
    fn __survives(&self) -> Keep {
        never()
    }
}

impl IsBorrowed for Probe<PutTheReceiverInBracesBeforeAWait> {}
answer!(IsConsumed::__survives -> Gone, for [T] &Probe<T>);

/// A probe calls a method on the local's type, or on a `substitute` where the
/// answer is known and the call could be ambiguous.
macro_rules! receiver {
    ($method:ident: $other:ident, $($name:ident for [$($generics:tt)*] $ty:ty),*) => {
        pub trait $other<T> {
            fn $method<S>(&self, _substitute: S) -> T {
                never()
            }
        }

        impl<T> $other<T> for &Probe<T> {}

        $(
            pub trait $name {
                fn $method<S>(&self, substitute: S) -> S {
                    substitute
                }
            }

            impl<$($generics)*> $name for Probe<$ty> {}
        )*
    };
}

receiver!(__receiver: AnyReceiver,
    CopyReceiver for [T: Copy] T, BorrowReceiver for [T: ?Sized] &mut T);

/// Replaces a type with `()`, which has nothing to drop, for a method known to consume it.
macro_rules! consumer {
    ($method:ident: $name:ident, $other:ident, for [$($generics:tt)*] $ty:ty) => {
        pub trait $name {
            fn $method(&self) -> Probe<()> {
                never()
            }
        }

        impl<$($generics)*> $name for Probe<$ty> {}
        answer!($other::$method -> Probe<T>, for [T] &Probe<T>);
    };
}

consumer!(__unless_iterator: IsIterator, IsNoIterator, for [T: Iterator] T);
consumer!(__unless_iterable: IsIterable, IsNoIterable, for [T: IntoIterator] T);
consumer!(__unless_option: IsOption, IsNoOption, for [T] Option<T>);
consumer!(__unless_result: IsResult, IsNoResult, for [T, E] Result<T, E>);

/// An argument of whatever type a method asks for.
pub fn any<T>() -> T {
    never()
}

#[cfg(feature = "serde")]
impl serde::Serialize for Gone {
    fn serialize<S: serde::Serializer>(&self, _: S) -> Result<S::Ok, S::Error> {
        match *self {}
    }
}

#[cfg(feature = "serde")]
impl<'de> serde::Deserialize<'de> for Gone {
    fn deserialize<D: serde::Deserializer<'de>>(_: D) -> Result<Self, D::Error> {
        Err(serde::de::Error::custom("this local is not stored"))
    }
}
