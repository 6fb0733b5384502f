//! Descriptions of a frame, for finding out why it is as large as it is.

use core::fmt;

/// How far a [`Frame`](crate::Frame) has run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Progress {
    /// None of the body has run.
    Fresh,
    /// Stopped at this index of [`Layout::waits`].
    Waiting(usize),
    /// The body has returned or panicked.
    Finished,
}

/// A frame's size and contents. `Display` prints it as a list.
#[derive(Clone, Copy, Debug)]
pub struct Layout {
    /// The function's name.
    pub name: &'static str,
    /// The frame's size in bytes. Its states overlap, so the largest decides.
    pub size: usize,
    /// What a fresh frame stores.
    pub parameters: &'static [Stored],
    /// The body's waits, in source order.
    pub waits: &'static [Suspension],
}

/// One `.await` or `yield_!` of a body.
#[derive(Clone, Copy, Debug)]
pub struct Suspension {
    /// Its line in the source file.
    pub line: u32,
    /// What the frame stores there. A local that needed no keeping has size 0.
    pub stored: &'static [Stored],
}

/// One value in a frame.
#[derive(Clone, Copy, Debug)]
pub struct Stored {
    /// The local's name, or a description in parentheses.
    pub name: &'static str,
    /// Its size in bytes.
    pub size: usize,
}

impl fmt::Display for Layout {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: {} bytes\n  fresh:", self.name, self.size)?;
        list(f, self.parameters)?;
        for wait in self.waits {
            write!(f, "\n  line {}:", wait.line)?;
            list(f, wait.stored)?;
        }
        Ok(())
    }
}

fn list(f: &mut fmt::Formatter<'_>, values: &[Stored]) -> fmt::Result {
    let mut separator = " ";
    for value in values.iter().filter(|value| value.size > 0) {
        write!(f, "{separator}{} {}", value.name, value.size)?;
        separator = ", ";
    }
    Ok(())
}
