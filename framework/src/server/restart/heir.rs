//! The process that a restart starts.
//!
//! systemd does not wait for a main process that was another's child when it was named: a stop
//! would kill it in the middle of its drain. So under systemd a shell stands in between, and is
//! ended once the heir is ready, which makes systemd the heir's parent.

use std::os::fd::OwnedFd;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, ExitStatus};
use std::{env, io};

use rustix::process::{Pid, Signal, WaitId, WaitIdOptions, kill_process_group, waitid};

use super::channel::PREDECESSOR;
use super::program::Program;

/// The `exit` keeps the shell from replacing itself with the program.
const GO_BETWEEN: &str = r#""$0" "$@"; exit"#;

pub(super) struct Heir {
    child: Child,
    child_is_shell: bool,
}

impl Heir {
    pub(super) fn start(program: &Program, channel: OwnedFd) -> io::Result<Self> {
        let (child_is_shell, mut arguments) =
            (env::var_os("NOTIFY_SOCKET").is_some(), env::args_os());
        let name = arguments.next().unwrap_or_default();
        let mut command =
            Command::new(if child_is_shell { "/bin/sh".as_ref() } else { program.path() });
        if child_is_shell {
            command.args(["-c", GO_BETWEEN]).arg(program.path()).process_group(0);
        } else {
            command.arg0(name);
        }
        command.args(arguments).current_dir(program.directory()).env("PWD", program.directory());
        command.env(PREDECESSOR, std::process::id().to_string()).stdin(channel);
        // What a C library opened without `O_CLOEXEC` would pile up from one heir to the next.
        close_fds::set_fds_cloexec_threadsafe(3, &[]);
        Ok(Self { child: command.spawn()?, child_is_shell })
    }

    /// Leaves it to run by itself.
    pub(super) fn release(mut self) {
        if self.child_is_shell {
            // Neither fails on a child of ours.
            let _ = self.child.kill().and_then(|()| self.child.wait());
        }
    }

    pub(super) fn has_ended(&self) -> io::Result<bool> {
        // Without reaping it, so that its id stays ours to signal.
        let options = WaitIdOptions::EXITED | WaitIdOptions::NOHANG | WaitIdOptions::NOWAIT;
        Ok(waitid(WaitId::Pid(Pid::from_child(&self.child)), options)?.is_some())
    }

    /// One that has ended already keeps its own status.
    pub(super) fn kill(mut self) -> io::Result<ExitStatus> {
        if self.child_is_shell {
            kill_process_group(Pid::from_child(&self.child), Signal::KILL)?;
        } else {
            self.child.kill()?;
        }
        self.child.wait()
    }
}
