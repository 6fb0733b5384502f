//! What the code that `#[coro]` generates calls. Not a public interface.

mod child;
mod machine;
mod pointers;
mod question_mark;
mod verdict;

pub use child::{Child, resume, start};
pub use machine::{Machine, State, WriteOutWhatThisMacroHides, frame, misuse, suspend, take};
pub use question_mark::{FromResidual, Try};
pub use verdict::{Gone, Keep, Probe, PutTheReceiverInBracesBeforeAWait, Verdict, any, witness};

#[cfg(feature = "serde")]
pub use crate::snapshot::{Field, Reader, Save, Writer};
pub use crate::{Progress, Step, Stored, Suspension};

/// The traits behind every choice that is made by method resolution.
pub mod methods {
    pub use super::child::{AdaptLent as _, AdaptUnlent as _};
    pub use super::pointers::{
        HasDeref as _, HasNoDeref as _, IsInert as _, IsNoReference as _, IsNotInert as _,
        IsNotRaw as _, IsNotUnique as _, IsRaw as _, IsSharedReference as _, IsUnique as _,
        IsUniqueReference as _,
    };
    pub use super::verdict::{
        AnyReceiver as _, BorrowReceiver as _, CopyReceiver as _, HasDrop as _, HasNoDrop as _,
        IsBorrow as _, IsBorrowed as _, IsConsumed as _, IsCopy as _, IsIterable as _,
        IsIterator as _, IsNoIterable as _, IsNoIterator as _, IsNoOption as _, IsNoResult as _,
        IsOption as _, IsOwner as _, IsResult as _, IsSpareBorrow as _,
    };
}

/// The type of the `else` block of a `let`.
pub enum ElseMustDiverge {}

/// Makes a value expression of a variable.
#[inline(always)]
pub fn value<T>(value: T) -> T {
    value
}

/// `drop`, without its lints.
#[inline(always)]
pub fn discard<T>(_: T) {}

/// Compiles only for a borrow that needs no temporary: of a static, or of a promoted constant.
#[inline(always)]
pub fn bind_this_constant_with_let<T: ?Sized>(_: &'static T) {}

/// Ends a path that is never taken. rustc checks the types of what follows, but not its moves.
#[track_caller]
pub fn never() -> ! {
    unreachable!("`#[coro]` took this path to be dead")
}
