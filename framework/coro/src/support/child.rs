//! Driving an awaited coroutine.

use core::marker::PhantomData;

use crate::{Coroutine, Step};

#[inline(always)]
pub fn start<Cx: ?Sized, Y, R, C>(child: &mut C, cx: &mut Cx) -> Step<Y, C::Output>
where
    C: Coroutine<Cx, Yield = Y, Resume = R>,
{
    child.start(cx)
}

#[inline(always)]
pub fn resume<Cx: ?Sized, Y, R, C>(child: &mut C, cx: &mut Cx, with: R) -> Step<Y, C::Output>
where
    C: Coroutine<Cx, Yield = Y, Resume = R>,
{
    child.resume(cx, with)
}

/// Chooses, by method resolution on `&Child`, whether a child is lent the context.
pub struct Child<C, Cx: ?Sized>(PhantomData<fn(C, &Cx)>);

impl<C, Cx: ?Sized> Child<C, Cx> {
    #[inline(always)]
    pub fn of(_: &C, _: &Cx) -> Self {
        Self(PhantomData)
    }
}

pub trait AdaptLent<C> {
    #[inline(always)]
    fn __adapt(&self, child: C) -> C {
        child
    }
}

impl<Cx: ?Sized, C: Coroutine<Cx>> AdaptLent<C> for Child<C, Cx> {}

pub trait AdaptUnlent<C> {
    #[inline(always)]
    fn __adapt(&self, child: C) -> Unlent<C> {
        Unlent(child)
    }
}

impl<Cx: ?Sized, C> AdaptUnlent<C> for &Child<C, Cx> {}

/// A child that takes no context, in a body that has one.
#[derive(Clone)]
pub struct Unlent<C>(C);

impl<Cx: ?Sized, C: Coroutine> Coroutine<Cx> for Unlent<C> {
    type Yield = C::Yield;
    type Resume = C::Resume;
    type Output = C::Output;

    #[inline]
    fn start(&mut self, _: &mut Cx) -> Step<C::Yield, C::Output> {
        self.0.start(&mut ())
    }

    #[inline]
    fn resume(&mut self, _: &mut Cx, with: C::Resume) -> Step<C::Yield, C::Output> {
        self.0.resume(&mut (), with)
    }
}

#[cfg(feature = "serde")]
impl<C: serde::Serialize> serde::Serialize for Unlent<C> {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.0.serialize(serializer)
    }
}

#[cfg(feature = "serde")]
impl<'de, C: serde::Deserialize<'de>> serde::Deserialize<'de> for Unlent<C> {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        C::deserialize(deserializer).map(Self)
    }
}
