//! Hosts that forbid io_uring, as Docker's default seccomp filter does.

use anser::Driver;
use rustix::process::Signal;
use seccompiler::{
    BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule,
};

use crate::support::*;

fn deny(call: i64) {
    fail(call, vec![], libc::EPERM);
}

/// Has `call` fail with `error` when it matches one of the `rules`, or always if there are none.
fn fail(call: i64, rules: Vec<SeccompRule>, error: i32) {
    let (allow, deny) = (SeccompAction::Allow, SeccompAction::Errno(error as u32));
    let architecture = std::env::consts::ARCH.try_into().unwrap();
    let filter = SeccompFilter::new([(call, rules)].into(), allow, deny, architecture).unwrap();
    seccompiler::apply_filter(&BpfProgram::try_from(filter).unwrap()).unwrap();
}

fn falls_back_without(call: i64) {
    let Some(mut twin) = Twin::start() else {
        deny(call);
        return server(Driver::Auto).workers(2).serve(echo).run().unwrap();
    };
    let (address, details) = twin.listening();
    assert_eq!(details, "(epoll, 2 workers)");
    round_trip(&connect(address), b"served");
    twin.signal(Signal::TERM);
    let said = twin.finish();
    assert_eq!(said.lines().count(), 1, "{said}");
    assert!(said.starts_with("using epoll: cannot set up io_uring"), "{said}");
}

#[test]
fn auto_falls_back_and_says_why_when_setup_is_denied() {
    falls_back_without(libc::SYS_io_uring_setup);
}

#[test]
fn auto_falls_back_when_only_register_is_denied() {
    falls_back_without(libc::SYS_io_uring_register);
}

#[test]
fn auto_falls_back_when_only_enter_is_denied() {
    falls_back_without(libc::SYS_io_uring_enter);
}

#[test]
fn auto_prefers_io_uring() {
    if has_uring() {
        assert_eq!(server(Driver::Auto).serve(echo).start().unwrap().driver(), Driver::Uring);
    }
}

#[test]
fn uring_by_name_fails_with_the_cause_and_the_remedy() {
    alone(|| {
        deny(libc::SYS_io_uring_setup);
        let error = server(Driver::Uring).serve(echo).start().unwrap_err().to_string();
        assert!(error.contains("seccomp") && error.contains("use the epoll driver"), "{error}");
    });
}

/// Kernels that count rings as locked memory refuse a large one as this filter does.
#[test]
fn queues_shrink_to_fit_the_locked_memory() {
    let refuse_entries_over = |max| {
        let large = SeccompCondition::new(0, SeccompCmpArgLen::Dword, SeccompCmpOp::Gt, max);
        let rule = SeccompRule::new(vec![large.unwrap()]).unwrap();
        fail(libc::SYS_io_uring_setup, vec![rule], libc::ENOMEM);
    };
    if has_uring() {
        alone(|| {
            refuse_entries_over(100);
            let fits = server(Driver::Uring).serve(echo).start().unwrap();
            round_trip(&connect(fits.local_addr()), b"served");
            refuse_entries_over(0);
            let error = server(Driver::Uring).serve(echo).start().unwrap_err().to_string();
            assert!(error.contains("raise `ulimit -l`"), "{error}");
        });
    }
}
