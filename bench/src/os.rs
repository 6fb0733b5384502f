//! The system calls that the standard library lacks.

#![allow(unsafe_code)]

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;
use std::time::Duration;

use core_affinity::CoreId;
use rustix::thread::{CpuSet, sched_setaffinity};

/// Raises the soft limit on descriptors to the hard one, for children too, and returns it.
pub fn raise_descriptor_limit() -> io::Result<u64> {
    let mut limit = libc::rlimit { rlim_cur: 0, rlim_max: 0 };
    // SAFETY: The pointer is to a live `rlimit`.
    check(unsafe { libc::getrlimit(libc::RLIMIT_NOFILE, &mut limit) })?;
    limit.rlim_cur = limit.rlim_max;
    // SAFETY: As above.
    check(unsafe { libc::setrlimit(libc::RLIMIT_NOFILE, &limit) })?;
    Ok(limit.rlim_max)
}

/// The time that all threads of a process, past and present, have run in user and kernel mode.
///
/// It is exact to the nanosecond for sleeping threads, and up to a tick behind for running ones.
pub fn cpu_time(pid: u32) -> io::Result<Duration> {
    let mut clock = 0;
    // SAFETY: The pointer is to a live `clockid_t`.
    match unsafe { libc::clock_getcpuclockid(pid as libc::pid_t, &mut clock) } {
        0 => {}
        code => return Err(io::Error::from_raw_os_error(code)),
    }
    let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: The pointer is to a live `timespec`.
    check(unsafe { libc::clock_gettime(clock, &mut time) })?;
    Ok(Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
}

/// Lets this thread, and those that it starts, run on `cores` alone.
pub fn pin(cores: &[CoreId]) -> io::Result<()> {
    let mut set = CpuSet::new();
    cores.iter().for_each(|core| set.set(core.id));
    Ok(sched_setaffinity(None, &set)?)
}

/// Makes `command` run on `cores` alone, and die with the calling thread.
pub fn confine(command: &mut Command, cores: Vec<CoreId>) -> &mut Command {
    let prepare = move || {
        pin(&cores)?;
        // SAFETY: This `prctl` takes only integers.
        check(unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL as libc::c_ulong) })
    };
    // SAFETY: The closure makes two system calls, and neither allocates nor locks.
    unsafe { command.pre_exec(prepare) }
}

/// Ends a process, if it is still there.
pub fn kill(pid: u32) {
    // SAFETY: `kill` takes only integers.
    unsafe { libc::kill(pid as libc::pid_t, libc::SIGKILL) };
}

fn check(result: libc::c_int) -> io::Result<()> {
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
