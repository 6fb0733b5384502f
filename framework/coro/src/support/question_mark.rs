//! `?` for a body, whose step returns a `Step`. The standard traits are unstable.

use core::convert::Infallible;
use core::ops::ControlFlow;

#[diagnostic::on_unimplemented(
    message = "`?` in a `#[coro]` body needs a `Result`, an `Option` or a `ControlFlow`",
    label = "this is `{Self}`"
)]
pub trait Try {
    type Output;
    type Residual;

    fn branch(self) -> Result<Self::Output, Self::Residual>;
}

#[diagnostic::on_unimplemented(
    message = "`?` cannot return `{R}` from a function that returns `{Self}`",
    note = "convert it first, with `ok_or`, `ok` or `map_err`"
)]
pub trait FromResidual<R> {
    fn from_residual(residual: R) -> Self;
}

impl<T, E> Try for Result<T, E> {
    type Output = T;
    type Residual = Result<Infallible, E>;

    #[inline]
    fn branch(self) -> Result<T, Self::Residual> {
        self.map_err(Err)
    }
}

impl<T, E, F: From<E>> FromResidual<Result<Infallible, E>> for Result<T, F> {
    #[inline]
    #[track_caller]
    fn from_residual(Err(error): Result<Infallible, E>) -> Self {
        Err(F::from(error))
    }
}

impl<T> Try for Option<T> {
    type Output = T;
    type Residual = Option<Infallible>;

    #[inline]
    fn branch(self) -> Result<T, Self::Residual> {
        self.ok_or(None)
    }
}

impl<T> FromResidual<Option<Infallible>> for Option<T> {
    #[inline]
    fn from_residual(_: Option<Infallible>) -> Self {
        None
    }
}

impl<B, C> Try for ControlFlow<B, C> {
    type Output = C;
    type Residual = ControlFlow<B, Infallible>;

    #[inline]
    fn branch(self) -> Result<C, Self::Residual> {
        match self {
            Self::Continue(output) => Ok(output),
            Self::Break(value) => Err(ControlFlow::Break(value)),
        }
    }
}

impl<B, C> FromResidual<ControlFlow<B, Infallible>> for ControlFlow<B, C> {
    #[inline]
    fn from_residual(ControlFlow::Break(value): ControlFlow<B, Infallible>) -> Self {
        Self::Break(value)
    }
}
