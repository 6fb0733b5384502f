//! Messages and signals between tasks, on one core or across threads.
//!
//! Each primitive comes in two [reaches](Reach) with one behaviour. The [`OneCore`] kind uses
//! no atomics and is not `Send`; the [`Shared`] kind works between workers and ordinary threads.
//!
//! Operations borrow nothing, so frames can await them too. Waiters are served in order, and
//! one that is given up takes no message, permit or notification with it.
//!
//! ```
//! use anser::{sync, task};
//!
//! # anser::block_on(async {
//! let (sender, receiver) = sync::channel(16);
//! task::spawn(async move { sender.send("hello").await });
//! assert_eq!(receiver.recv().await?, Some("hello"));
//! assert_eq!(receiver.recv().await?, None);
//! # std::io::Result::Ok(()) }).unwrap().unwrap();
//! ```

mod block;
mod channel;
mod cores;
mod line;
#[cfg(all(test, loom))]
mod models;
mod notify;
mod oneshot;
mod reach;
mod semaphore;
mod topics;

pub use self::block::block;
pub use self::channel::{
    Receiver, Recv, RecvMany, Reservation, Reserve, SendError, Sender, Sending, TryRecvError,
    channel, shared_channel,
};
pub(crate) use self::cores::Switchboard;
pub use self::cores::{Broadcast, Call, Cores, on_all_cores, on_core, spawn_on_core};
pub use self::notify::{Notified, Notify};
pub use self::oneshot::{OneshotReceiver, OneshotRecv, OneshotSender, oneshot, shared_oneshot};
pub use self::reach::{OneCore, Reach, Shared};
pub use self::semaphore::{Acquire, Permit, Semaphore};
pub use self::topics::{Delivery, Subscription, TopicError, Topics};

/// Handles and operations print their name alone, which needs no lock and no `Debug` message.
macro_rules! debug_by_name {
    ($($name:ident<$($T:ident $(: $bound:ident)?),+>),+) => {$(
        impl<$($T $(: $bound)?),+> ::std::fmt::Debug for $name<$($T),+> {
            fn fmt(&self, f: &mut ::std::fmt::Formatter<'_>) -> ::std::fmt::Result {
                f.debug_struct(stringify!($name)).finish_non_exhaustive()
            }
        }
    )+};
}
pub(crate) use debug_by_name;
