//! Bodies written by hand: one for each construct, and for each way to get drops wrong.

use std::ops::ControlFlow;

use crate::harness::*;

struct Pair {
    left: Traced,
    right: Traced,
}

fn pair(id: u32) -> Pair {
    let (left, right) = (new(id), new(id + 1));
    Pair { left, right }
}

/// Taking it apart copies the number, and leaves the destructor to run.
struct Noisy(u32);

impl Drop for Noisy {
    fn drop(&mut self) {
        drop(Traced(self.0));
    }
}

/// Borrowing methods with the names of consuming ones.
struct Misleading(Traced);

impl Misleading {
    fn count(&self) -> u32 {
        self.0.peek()
    }

    fn unwrap(&self) -> u32 {
        self.0.peek()
    }
}

macro_rules! leave_if {
    ($condition:expr) => {
        if $condition {
            break;
        }
    };
}

static SHARED: Traced = Traced(77);

corpus! {
    async fn empty_body() {} with ();

    async fn guards_live_to_the_end_of_their_scope(_first: Traced, _: Traced, last: Traced) {
        let _guard = new(4);
        let _ = new(5);
        {
            let _inner = new(6);
            yield_!(last.peek());
        }
        let named = new(7);
        named.peek();
        yield_!(2);
    } with (new(1), new(2), new(3));

    async fn moved_locals_are_not_dropped_again() {
        let (a, b, c, d) = (new(1), new(2), new(3), new(4));
        eat(a);
        b.finish();
        let _kept = c;
        let _ = d;
        let text = format!("{}", pick(9));
        let bytes = text.into_bytes();
        let items = vec![new(5), new(6)];
        let mut iterator = items.into_iter();
        iterator.next();
        let other = vec![new(7), new(8)].into_iter();
        note((other.count(), bytes));
        yield_!(1);
    } with ();

    async fn borrowing_methods_with_consuming_names_keep_the_value() {
        let (a, b) = (Misleading(new(1)), Misleading(new(2)));
        a.count();
        b.unwrap();
        let items = Vec::from([new(3)]);
        note(items.last());
        yield_!(1);
    } with ();

    async fn moved_then_assigned_again() -> u32 {
        let mut value = new(1);
        let mut small = 250_u8;
        for id in 2..4 {
            eat(value);
            note(small);
            yield_!(id);
            value = new(id);
            small = 255;
        }
        value.peek();
        yield_!(0);
        value = new(9);
        value.peek() + u32::from(small)
    } with ();

    async fn declared_now_and_initialised_later() {
        let late;
        let _early = new(1);
        yield_!(1);
        if flip() {
            late = new(2);
            yield_!(2);
        } else {
            late = new(3);
        }
        late.peek();
    } with ();

    async fn shadowed_locals_stay_alive(value: Traced) {
        let value = new(value.peek() + 1);
        {
            let value = new(3);
            yield_!(value.peek());
        }
        note(format!("{value:?}"));
        let value = value.peek();
        yield_!(value);
        let new = new(4);
        yield_!(new.peek());
    } with (new(1));

    async fn moved_in_only_the_branch_that_waits() {
        let value = new(1);
        let _other = new(2);
        if flip() {
            eat(value);
            yield_!(1);
        } else if flip() {
            yield_!(2);
        }
        yield_!(3);
    } with ();

    async fn moved_in_a_branch_before_the_wait(first: Traced) {
        let (_guard, second) = (new(2), new(3));
        let mut number = pick(2);
        let borrow = &mut number;
        let _last = new(4);
        if first.peek() > pick(2) {
            eat(first);
        }
        match pick(3) {
            0 => note(second.peek()),
            1 => {
                let _inner = new(5);
                if flip() {
                    eat(second);
                }
            }
            _ => return,
        }
        if flip() {
            note(std::mem::take(borrow));
        }
        yield_!(1);
    } with (new(1));

    async fn borrows_end_before_the_wait_on_their_path() -> u32 {
        let items = [new(1), new(2)];
        let first = &items[0];
        if flip() {
            yield_!(first.peek());
            return 0;
        }
        let Some(second) = items.get(pick(3) as usize) else {
            child(new(3)).await;
            return 1;
        };
        if let Some(last) = items.last() {
            yield_!(last.peek() + first.peek() + second.peek());
        }
        2
    } with ();

    async fn match_with_bindings_and_guards() -> u32 {
        match (maybe(1), new(2), yield_!(0)) {
            (Some(a), _, 0) if a.peek() > 0 => yield_!(a.peek()),
            (None, b, n @ (1 | 2)) => yield_!(n) + b.peek(),
            (_, b, _) if flip() => child(b).await,
            _ => yield_!(9),
        }
    } with ();

    async fn match_on_an_awaited_result() -> Result<u32, Traced> {
        loop {
            match fallible(1).await.map(|value| value.finish() * pick(3)) {
                Ok(0) => return Ok(0),
                Ok(count) => note(child(new(count)).await),
                Err(error) => return Err(error),
            }
        }
    } with ();

    async fn scrutinee_and_its_temporaries_outlive_the_arms() {
        match new(1).plus(new(2).peek()) {
            0 => {}
            n => note(yield_!(n)),
        }
        match Noisy(3) {
            Noisy(n) if n > 0 => note(yield_!(n)),
            _ => {}
        }
        let held = maybe(4);
        match held {
            Some(_) => note(yield_!(1)),
            None => note(0),
        }
        let (noisy, parts) = (Noisy(5), pair(6));
        let Noisy(n) = noisy;
        let Pair { right, left } = parts;
        yield_!(n + left.peek() + right.peek());
    } with ();

    async fn if_let_drops_its_temporaries_before_else() {
        if let Some(value) = maybe(new(1).peek()) {
            yield_!(value.peek());
        } else {
            yield_!(0);
        }
        if flip() && let Ok(a) = fallible(new(2).peek()).await && let Some(_b) = maybe(a.peek() + 5) && yield_!(1) > 0 {
            yield_!(2);
        } else if let 0 = yield_!(3) {
            note("zero");
        }
    } with ();

    async fn option_taken_apart_before_a_wait() {
        let (a, b) = (maybe(1), attempt(2));
        if let Some(value) = a {
            eat(value);
        }
        match b {
            Ok(value) => note(eat(value)),
            Err(error) => note(error.peek()),
        }
        yield_!(1);
    } with ();

    async fn let_else_with_temporaries_and_waits() -> u32 {
        let Ok(value) = fallible(new(1).peek()).await else {
            yield_!(1);
            return 1;
        };
        let (kept, _) = (new(5), new(child(new(new(6).peek() + 1)).await + 10));
        let Some(more) = maybe(yield_!(2) + 20) else { return 2 };
        yield_!(3) + value.peek() + kept.peek() + more.peek()
    } with ();

    async fn loops_with_labels_and_values() -> Traced {
        let mut turns = 0;
        'outer: loop {
            let _turn = new(1);
            while yield_!(turns) > 0 {
                let _inner = new(2);
                turns += 1;
                match pick(4) {
                    0 => continue 'outer,
                    1 => break 'outer new(3),
                    2 => continue,
                    _ => {}
                }
                for id in 4..6 {
                    if flip() {
                        continue 'outer;
                    }
                    note(id);
                }
            }
            if turns > 2 {
                break new(yield_!(7));
            }
        }
    } with ();

    async fn for_and_while_let_own_their_items() {
        for (value, _) in [(new(1), new(2)), (new(3), new(4))] {
            if yield_!(value.peek()) == 0 {
                break;
            }
        }
        for _ in (0..new(5).peek() % 3).map(|id| new(id + 6)) {
            yield_!(0);
        }
        let mut stack = vec![new(8), new(9)];
        while let Some(top) = stack.pop() {
            child(top).await;
        }
    } with ();

    async fn labelled_block_and_coercion() -> u32 {
        let shown: Box<dyn std::fmt::Debug> = 'found: {
            let _scope = new(1);
            if yield_!(1) == 0 {
                break 'found Box::new(new(2));
            }
            Box::new(yield_!(2))
        };
        {
            let _first = new(3);
            yield_!(3);
            new(4)
        };
        note(shown);
        0
    } with ();

    async fn operands_run_left_to_right() -> Result<u32, Traced> {
        let mut total = new(1).peek() + fallible(2).await?.peek() * yield_!(1);
        total += mix(new(4), &new(5), yield_!(2));
        let all = [new(6), fallible(7).await?, new(yield_!(3) + 10)];
        let built = Pair { right: new(20), left: fallible(21).await? };
        note(new(30) == new(child(new(31)).await));
        note(built.left.plus(yield_!(4)) + built.right.peek() + SHARED.plus(yield_!(5)));
        Ok(total + all[yield_!(6) as usize % 3].peek())
    } with ();

    async fn operands_of_a_tail_are_dropped_among_its_temporaries() -> Result<u32, Traced> {
        let first = { mix(new(1), &new(2), yield_!(1)) };
        let all = { (new(3), new(4).peek(), yield_!(2), new(5), new(6).peek(), attempt(7)?) };
        let second = { mix(fallible(8).await?, &new(10), attempt(11)?.peek()) };
        let third = match pick(2) {
            0 => mix(new(12), &new(13), yield_!(3)),
            _ => u32::from(flip() && mix(new(14), &new(15), yield_!(4)) > 0),
        };
        Ok(mix(new(all.1), &new(16), yield_!(first + second + third)))
    } with ();

    async fn lazy_operators_skip_their_waits() -> bool {
        let either = new(1).peek() == pick(2) || yield_!(new(2).peek()) > 1;
        either && child(new(3)).await > 3 || yield_!(1) == 0 && flip()
    } with ();

    async fn temporaries_of_an_awaited_expression_outlive_it() {
        child(new(new(1).peek() + 1)).await;
        child(new(new(3).finish() + 1)).await;
        child(new(u32::from(new(5) == new(6)) + pair(7).left.0)).await;
        yield_!(vec![new(9).peek()].pop().unwrap_or(0));
    } with ();

    async fn extended_temporaries_live_to_the_end_of_the_block() {
        let _a = &new(1);
        let _b = (&new(new(2).peek() + 1), &new(4));
        let _c = Some(&pair(5).left);
        let _d = &new(yield_!(0) + 10);
        let (ref _e, _) = (new(20), new(21));
        yield_!(1);
    } with ();

    async fn closures_take_what_they_capture() {
        let (a, b, c) = (new(1), new(2), new(3));
        let by_move = move || a.peek();
        let consuming = || b.finish();
        note([1, 2].map(|n| c.plus(n)));
        yield_!(1);
        note(by_move());
        if flip() {
            note(consuming());
        }
    } with ();

    async fn parameters_with_patterns((a, _): (Traced, Traced), Pair { left, right }: Pair, mut n: u32) {
        n += yield_!(a.peek());
        yield_!(n + eat(left) + right.peek());
    } with ((new(1), new(2)), pair(3), 5);

    async fn question_mark_on_option() -> Option<u32> {
        let first = maybe(1)?;
        note(format!("{:?}", maybe(2)?));
        Some(maybe(yield_!(1) + 3)?.peek() + first.peek())
    } with ();

    async fn question_mark_on_control_flow() -> ControlFlow<u32, u32> {
        let step = |n| if n > 0 { ControlFlow::Continue(n) } else { ControlFlow::Break(n) };
        ControlFlow::Continue(step(yield_!(1))? + step(yield_!(2))?)
    } with ();

    async fn generic_values(value: impl std::fmt::Debug, unused: impl Sized) {
        let _ = &unused;
        yield_!(1);
        note(value);
    } with (new(1), new(2));

    async fn macro_that_hides_a_break() {
        let _guard = new(1);
        loop {
            leave_if!(flip());
        }
        yield_!(1);
    } with ();

    async fn move_that_is_configured_out() {
        let guard = new(1);
        #[cfg(false)]
        drop(guard);
        guard.peek();
        let other = new(2);
        let _ = &other;
        #[cfg(false)]
        drop(other);
        yield_!(1);
    } with ();

    async fn items_and_endless_loops() -> u32 {
        fn double(n: u32) -> u32 {
            n * 2
        }
        loop {
            use std::cmp::max;
            const LEAST: u32 = 1;
            let first = max(yield_!(LEAST), LEAST);
            if max(yield_!(double(first)), LEAST) > 2 {
                return first;
            }
        }
    } with ();
}
