//! Waiting for several things in one task, in frames and plain `async` code alike.

use std::pin::Pin;
use std::task::{Context, Poll};

use pin_project_lite::pin_project;

use crate::Polled;

/// Lets a frame await any future, at the price of one allocation.
pub fn boxed<F: IntoFuture>(future: F) -> Polled<Pin<Box<F::IntoFuture>>> {
    Polled(Box::pin(future.into_future()))
}

pin_project! {
    /// A branch of a join, and then its result.
    #[project = BranchView]
    #[project_replace = BranchParts]
    enum Branch<F: Future> {
        Running { #[pin] future: F },
        Done { output: F::Output },
        Taken,
    }
}

impl<F: Future> Branch<F> {
    #[inline]
    fn advance(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> bool {
        if let BranchView::Running { future } = self.as_mut().project() {
            let Poll::Ready(output) = future.poll(cx) else { return false };
            self.set(Self::Done { output });
        }
        true
    }

    #[inline]
    fn take(self: Pin<&mut Self>) -> F::Output {
        match self.project_replace(Self::Taken) {
            BranchParts::Done { output } => output,
            _ => panic!("a join was polled after its end"),
        }
    }
}

macro_rules! combinators {
    ($count:literal: $join:ident $Join:ident, $select:ident $Select:ident $Either:ident,
     $($branch:ident $Variant:ident $T:ident),+) => {
        #[doc = concat!("Waits for all of ", $count, " things, and returns their results.")]
        #[inline]
        pub fn $join<$($T: IntoFuture),+>($($branch: $T),+) -> Polled<$Join<$($T::IntoFuture),+>> {
            Polled($Join { $($branch: Branch::Running { future: $branch.into_future() }),+ })
        }

        pin_project! {
            pub struct $Join<$($T: Future),+> { $(#[pin] $branch: Branch<$T>),+ }
        }

        impl<$($T: Future),+> Future for $Join<$($T),+> {
            type Output = ($($T::Output),+);

            #[inline]
            fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
                let mut this = self.project();
                if $(this.$branch.as_mut().advance(cx))&+ {
                    return Poll::Ready(($(this.$branch.take()),+));
                }
                Poll::Pending
            }
        }

        #[doc = concat!("Waits for the first of ", $count, " things, and gives up the rest.")]
        ///
        /// An operation that is given up loses nothing: its bytes or its message stay queued.
        /// Among those that are ready the earliest argument wins, so put rare events first.
        #[inline]
        pub fn $select<$($T: IntoFuture),+>(
            $($branch: $T),+
        ) -> Polled<$Select<$($T::IntoFuture),+>> {
            Polled($Select { $($branch: $branch.into_future()),+ })
        }

        pin_project! {
            pub struct $Select<$($T),+> { $(#[pin] $branch: $T),+ }
        }

        impl<$($T: Future),+> Future for $Select<$($T),+> {
            type Output = $Either<$($T::Output),+>;

            #[inline]
            fn poll(self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
                let this = self.project();
                $(if let Poll::Ready(output) = this.$branch.poll(cx) {
                    return Poll::Ready($Either::$Variant(output));
                })+
                Poll::Pending
            }
        }

        #[doc = concat!("The result of [`", stringify!($select), "`].")]
        #[derive(Clone, Copy, Debug, PartialEq, Eq)]
        pub enum $Either<$($T),+> {
            $(#[doc = concat!("The ", stringify!($branch), " branch won.")] $Variant($T)),+
        }
    };
}

combinators!("two": join Join, select Select Either, first First A, second Second B);
combinators!("three": join3 Join3, select3 Select3 Either3,
    first First A, second Second B, third Third C);
combinators!("four": join4 Join4, select4 Select4 Either4,
    first First A, second Second B, third Third C, fourth Fourth D);
