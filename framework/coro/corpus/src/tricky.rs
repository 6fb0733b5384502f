//! Bodies written by hand, at the corners of Rust's rules for names, temporaries and order.

use std::num::Wrapping;
use std::rc::Rc;

use crate::harness::*;

enum Either {
    Left(Traced, Traced),
    Right(Traced, Traced),
}

fn either(id: u32) -> Either {
    let (a, b) = (new(id), new(id + 1));
    if flip() { Either::Left(a, b) } else { Either::Right(a, b) }
}

/// `$value` and `$outer` are spelled as this macro's own `value` and `'outer` are.
macro_rules! lookalikes {
    ($value:ident, $outer:lifetime) => {
        corpus! {
            async fn locals_that_differ_only_in_hygiene() -> u32 {
                let $value = pick(3);
                let value = new(1);
                note($value);
                yield_!(1);
                let (value, $value) = (new(value.peek() + 1), new(3));
                eat($value);
                yield_!(2);
                note(format!("{value:?}"));
                let mut $value = new(4);
                eat($value);
                {
                    let value = 5;
                    $value = new(value);
                }
                let _ = fallible(6).await;
                $value.peek()
            } with ();

            async fn labels_that_differ_only_in_hygiene() {
                $outer: for _ in 0..3 {
                    'outer: loop {
                        match yield_!(1) {
                            0 => break $outer,
                            1 => break 'outer,
                            _ => note("again"),
                        }
                    }
                    note("between");
                }
            } with ();
        }
    };
}

mod hygiene {
    use crate::harness::*;

    lookalikes!(value, 'outer);
}

corpus! {
    async fn locals_named_as_generated_ones_are() {
        let (answer, child, step, check, node) = (new(1), new(2), new(3), new(4), new(5));
        note((&answer, &child, &step, &check, &node));
        yield_!(1);
        yield_!(2);
    } with ();

    async fn function_that_shadows_a_local() {
        let guard = new(1);
        guard.peek();
        {
            fn guard(id: u32) -> Traced {
                new(id)
            }
            note([2].map(guard));
        }
        yield_!(1);
    } with ();

    async fn receivers_behind_standard_pointers() -> u32 {
        let (mut items, mut text, shared) = (Vec::new(), String::new(), Rc::new(Box::new(new(1))));
        items.push(new(yield_!(1)));
        text.push_str(&yield_!(2).to_string());
        let add = |n: u32| n + 1;
        let (wide, _): (u64, _) = (7_u8.into(), yield_!(3));
        note((text, wide));
        shared.plus(yield_!(4)) + items[yield_!(5) as usize / 4].peek() + add(yield_!(6))
    } with ();

    async fn if_let_guards_use_and_shadow_locals() {
        let (kept, hidden) = (new(1), new(2));
        hidden.peek();
        yield_!(1);
        match pick(2) {
            0 if let Some(hidden) = maybe(kept.peek() + 2) => note(eat(hidden)),
            _ => {}
        }
        match pick(2) {
            0 if let Some(hidden) = maybe(4) && hidden.peek() > 0 => note(eat(hidden)),
            _ => note(yield_!(2)),
        }
        yield_!(3);
    } with ();

    async fn or_patterns_drop_in_the_order_of_the_first() {
        let (Either::Left(a, b) | Either::Right(b, a)) = either(1);
        yield_!(a.peek() + b.peek());
        match either(3) {
            Either::Left(c, d) | Either::Right(d, c) => note(yield_!(c.peek() + d.peek())),
        }
    } with ();

    async fn wildcards_bind_nothing() {
        let (a, b) = (new(1), new(2));
        let _ = a;
        _ = b;
        let _ = fallible(3).await;
        _ = new(yield_!(1) + 10);
        let (_, _kept, _) = (new(20), fallible(21).await, new(23));
        let _ = &new(24);
        let _ = (yield_!(2), &new(25));
        yield_!(3);
    } with ();

    async fn ref_bindings_keep_the_whole_value((ref _a, _): (Traced, Traced), [_b, _]: [Traced; 2]) {
        let (_, ref _c) = (new(5), fallible(6).await);
        let Some(ref _d) = maybe(8) else { return };
        if let Some(ref e) = maybe(9) {
            yield_!(e.peek());
        }
        yield_!(1);
    } with ((new(1), new(2)), [new(3), new(4)]);

    async fn extension_through_blocks_and_branches() {
        let _a = { &new(1) };
        let _b = &if flip() { new(2) } else { new(3) };
        let _c = [&new(new(4).peek() + 1), &new(6)];
        let _d = &(new(7), new(8)).1;
        let _e = &new(9) as &dyn std::fmt::Debug;
        yield_!(1);
    } with ();

    async fn let_chain_in_a_loop_condition() {
        while let Some(a) = maybe(new(1).peek()) && yield_!(a.peek()) > 0 && let (b, _) = (new(2), new(3)) {
            if yield_!(b.peek()) == 0 {
                continue;
            }
            note("end");
        }
    } with ();

    async fn deferred_locals_drop_in_order_of_declaration() {
        let (first, second);
        let mut third;
        second = new(yield_!(1));
        (third, first) = (new(10), new(yield_!(2) + 20));
        third.peek();
        third = new(yield_!(3) + 30);
        yield_!(first.peek() + second.peek() + third.peek());
    } with ();

    async fn assignments_evaluate_their_right_side_first() -> u32 {
        let (mut n, mut wrapped, mut items) = (1, Wrapping(1), [new(1), new(2)]);
        note(n);
        n += {
            n = 10;
            yield_!(n)
        };
        wrapped += yield_!(n);
        items[new(3).peek() as usize % 2] = new(yield_!(1) + 10);
        items[yield_!(2) as usize % 2] = new(20);
        n + { n = 0; yield_!(n) } + wrapped.0 + items[0].peek()
    } with ();

    async fn closures_that_capture_nothing_of_a_local() {
        let (a, b, parts) = (new(1), new(2), (new(3), 4));
        let ignores = move || {
            let _ = a;
        };
        let copies = move || parts.1;
        let shadows = |b: Traced| eat(b);
        b.peek();
        yield_!(1);
        ignores();
        note(copies() + shadows(new(5)));
    } with ();
}
