//! Users' state, of which each core has its own.

use std::any::{Any, type_name};
use std::cell::RefCell;
use std::fmt;
use std::marker::PhantomData;
use std::rc::Rc;
use std::sync::atomic::{AtomicU32, Ordering};

use crate::core::{try_with_core, with_core};

/// A key to a value of which each core has its own. The key is `Copy` and valid everywhere,
/// so a frame can hold it and still move; the values need not be `Send`.
///
/// `Server::state` gives every worker its value. Using a key on a core without one panics.
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Local<T> {
    key: u32,
    value: PhantomData<fn() -> T>,
}

/// A core's values, in the order in which they were set. There are few, so they are searched.
pub(crate) type Locals = Vec<(u32, Rc<dyn Any>)>;

impl<T: 'static> Local<T> {
    /// A new key, with no value on any core.
    pub fn new() -> Self {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        Self { key: NEXT.fetch_add(1, Ordering::Relaxed), value: PhantomData }
    }

    /// Sets this core's value, which is dropped after the core's tasks.
    pub fn set(self, value: T) {
        let cell: Rc<dyn Any> = Rc::new(RefCell::new(Rc::new(value)));
        let _replaced = with_core(|core| {
            let index = core.locals.iter().position(|(key, _)| *key == self.key);
            core.locals.push((self.key, cell.clone()));
            index.map(|index| core.locals.swap_remove(index))
        });
    }

    /// Lends this core's value mutably. The closure cannot wait, so no other task sees it
    /// half changed.
    ///
    /// Panics if the value is lent already, or while it is [shared](Self::share).
    #[inline]
    #[track_caller]
    pub fn with<R>(self, action: impl FnOnce(&mut T) -> R) -> R {
        let cell = self.cell();
        let mut value = cell.try_borrow_mut().ok();
        match value.as_mut().and_then(|value| Rc::get_mut(value)) {
            Some(value) => action(value),
            None => panic!("the Local<{}> is in use, by `with` or `share`", type_name::<T>()),
        }
    }

    /// A shared reference to this core's value, which plain `async` code can hold across
    /// waits. Put what must change in a `Cell` or `RefCell`.
    ///
    /// Panics inside [`with`](Self::with).
    #[inline]
    #[track_caller]
    pub fn share(self) -> Rc<T> {
        self.cell().borrow().clone()
    }

    /// Like [`share`](Self::share), or `None` off a loop and on a core without a value.
    #[inline]
    #[track_caller]
    pub fn try_share(self) -> Option<Rc<T>> {
        Some(self.find()?.borrow().clone())
    }

    #[inline]
    fn find(self) -> Option<Rc<RefCell<Rc<T>>>> {
        let found = try_with_core(|core| {
            core.locals.iter().find(|(key, _)| *key == self.key).map(|(_, cell)| cell.clone())
        });
        found??.downcast().ok()
    }

    #[inline]
    #[track_caller]
    fn cell(self) -> Rc<RefCell<Rc<T>>> {
        match self.find() {
            Some(cell) => cell,
            None => panic!("this thread has no Local<{}>; see `Server::state`", type_name::<T>()),
        }
    }
}

impl<T: 'static> Default for Local<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T> Clone for Local<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Local<T> {}

impl<T> fmt::Debug for Local<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Local<{}>", type_name::<T>())
    }
}
