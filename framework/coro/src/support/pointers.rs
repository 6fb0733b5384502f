//! Asking rustc what kind of pointer a type is, with the method of `verdict`.

use core::cell::{Ref, RefMut};
use core::mem::ManuallyDrop;
use core::ops::Deref;
use core::pin::Pin;
use core::ptr::NonNull;

use super::verdict::answer;
use super::{Gone, Keep, Probe, never};

/// A pointer whose `Deref` runs none of the user's code, so that nobody can tell when it ran.
pub trait Inert {
    type Inner: ?Sized;
}

macro_rules! inert {
    ($([$($generics:tt)*] $pointer:ty => $inner:ty,)*) => {
        $(impl<$($generics)*> Inert for $pointer {
            type Inner = $inner;
        })*
    };
}

inert! {
    [T: ?Sized] &T => T,
    [T: ?Sized] Ref<'_, T> => T,
    [T: ?Sized] RefMut<'_, T> => T,
    [T: ?Sized] ManuallyDrop<T> => T,
    [P] Pin<P> => P,
}

#[cfg(feature = "alloc")]
inert! {
    [T: ?Sized] alloc::boxed::Box<T> => T,
    [T: ?Sized] alloc::rc::Rc<T> => T,
    [T] alloc::vec::Vec<T> => [T],
    [] alloc::string::String => str,
    [] alloc::borrow::Cow<'_, str> => str,
    [T: Clone] alloc::borrow::Cow<'_, [T]> => [T],
}

#[cfg(all(feature = "alloc", target_has_atomic = "ptr"))]
inert!([T: ?Sized] alloc::sync::Arc<T> => T,);

answer!(IsInert::__through_inert -> Probe<T>, for [P: Inert<Inner = T> + ?Sized, T: ?Sized] Probe<P>);
answer!(IsNotInert::__through_inert -> Probe<T>, for [T: ?Sized] &Probe<T>);

answer!(IsUnique::__through_unique -> Probe<T>, for [T: ?Sized] Probe<&mut T>);
answer!(IsNotUnique::__through_unique -> Probe<T>, for [T: ?Sized] &Probe<T>);

// Of the values that are passed, only a reference is coerced through `Deref`.
answer!(IsSharedReference::__referent -> Probe<T>, for [T: ?Sized] Probe<&T>);
answer!(IsUniqueReference::__referent -> Probe<T>, for [T: ?Sized] Probe<&mut T>);
answer!(IsNoReference::__referent -> Probe<()>, for [T: ?Sized] &Probe<T>);

answer!(HasDeref::__has_deref -> Keep, for [T: Deref + ?Sized] Probe<T>);
answer!(HasNoDeref::__has_deref -> Gone, for [T: ?Sized] &Probe<T>);

pub trait Raw {}

impl<T: ?Sized> Raw for *const T {}
impl<T: ?Sized> Raw for *mut T {}
impl<T: ?Sized> Raw for NonNull<T> {}
impl<P: Raw> Raw for Option<P> {}

answer!(IsRaw::__is_raw -> Keep, for [T: Raw] Probe<T>);
answer!(IsNotRaw::__is_raw -> Gone, for [T: ?Sized] &Probe<T>);
