use std::ops::Deref;
use std::rc::Rc;

use anser_coro::coro;

struct Guard((u32,));

impl Deref for Guard {
    type Target = (u32,);

    fn deref(&self) -> &(u32,) {
        println!("dereferenced");
        &self.0
    }
}

fn add(left: &(u32,), right: u32) -> u32 {
    left.0 + right
}

#[coro(yield = (), resume = (u32,))]
async fn receiver(guard: Rc<Guard>) -> bool {
    guard.lt(&yield_!())
}

#[coro(yield = (), resume = (u32,))]
async fn operand(guard: Guard) -> bool {
    *guard == yield_!()
}

#[coro(yield = (), resume = u32)]
async fn coerced_borrow(guard: Guard) -> u32 {
    add(&guard, yield_!())
}

#[coro(yield = (), resume = u32)]
async fn coerced_reference(guard: &Guard) -> u32 {
    add(guard, yield_!())
}

#[coro(yield = (), resume = u32)]
async fn target_changed_by_argument(count: &mut u32) -> u32 {
    count.pow(yield_!(*count += 1))
}

fn main() {}
