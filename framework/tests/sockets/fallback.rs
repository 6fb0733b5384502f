//! Hosts that forbid io_uring, as Docker's default seccomp filter does.

use anser::Driver;
use rustix::process::Signal;
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

use crate::support::*;

fn deny(call: i64) {
    let (allow, deny) = (SeccompAction::Allow, SeccompAction::Errno(libc::EPERM as u32));
    let architecture = std::env::consts::ARCH.try_into().unwrap();
    let filter = SeccompFilter::new([(call, vec![])].into(), allow, deny, architecture).unwrap();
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
