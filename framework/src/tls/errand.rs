//! What one call on a session does in each state that rustls passes through.

use std::io::{self, ErrorKind, IoSlice};
use std::mem;

use anser_pool::{Buffer, Lease};
use rustls::unbuffered::{
    ConnectionState, EncodeError, EncodeTlsData, EncryptError, UnbufferedStatus, WriteTraffic,
};

/// The most plaintext that a record holds.
const RECORD_SIZE: usize = 16 << 10;
/// More than any cipher adds to a record. If it is too little, rustls says how much it needs.
const RECORD_OVERHEAD: usize = 32;

pub(super) struct Errand<'a> {
    /// Where plaintext goes. Without it, rustls keeps that.
    pub(super) input: Option<&'a mut Lease>,
    /// Taken once it has been encrypted.
    pub(super) outgoing: Outgoing<'a>,
    pub(super) wire: &'a mut Buffer,
}

pub(super) enum Outgoing<'a> {
    Nothing,
    Data(&'a [IoSlice<'a>]),
    CloseNotify,
}

pub(super) enum Step {
    Again,
    PeerFinished,
    /// No whole record is left.
    Starved,
    /// Plaintext is next, and has nowhere to go.
    Paused,
}

impl Errand<'_> {
    /// Also returns how many of the received bytes rustls is done with.
    pub(super) fn follow<Side>(
        &mut self,
        status: UnbufferedStatus<'_, '_, Side>,
    ) -> (usize, io::Result<Step>) {
        let UnbufferedStatus { mut discard, state } = status;
        let step = state.map_err(invalid).and_then(|state| self.act(state, &mut discard));
        (discard, step)
    }

    fn act<Side>(
        &mut self,
        state: ConnectionState<'_, '_, Side>,
        discard: &mut usize,
    ) -> io::Result<Step> {
        match state {
            ConnectionState::ReadTraffic(mut plaintext) => {
                let Some(input) = &mut self.input else { return Ok(Step::Paused) };
                while let Some(record) = plaintext.next_record().transpose().map_err(invalid)? {
                    input.extend_from_slice(record.payload);
                    *discard += record.discard;
                }
            }
            ConnectionState::EncodeTlsData(message) => encode(message, self.wire)?,
            ConnectionState::TransmitTlsData(transmission) => transmission.done(),
            ConnectionState::PeerClosed => return Ok(Step::PeerFinished),
            ConnectionState::WriteTraffic(mut writer) => {
                match mem::replace(&mut self.outgoing, Outgoing::Nothing) {
                    Outgoing::Nothing => {}
                    Outgoing::Data(slices) => encrypt(&mut writer, slices, self.wire)?,
                    Outgoing::CloseNotify => {
                        append(self.wire, 0, |room| writer.queue_close_notify(room))?;
                    }
                }
                return Ok(Step::Starved);
            }
            ConnectionState::BlockedHandshake | ConnectionState::Closed => {
                return Ok(Step::Starved);
            }
            // Early data, which is switched off.
            _ => return Err(ErrorKind::Unsupported.into()),
        }
        Ok(Step::Again)
    }
}

fn encode<Side>(mut message: EncodeTlsData<'_, Side>, wire: &mut Buffer) -> io::Result<()> {
    append(wire, 0, |room| {
        message.encode(room).map_err(|error| match error {
            EncodeError::InsufficientSize(size) => size.into(),
            EncodeError::AlreadyEncoded => unreachable!("only a failed call is repeated"),
        })
    })
}

/// Makes each record but the last a full one, however the slices are cut.
fn encrypt<Side>(
    writer: &mut WriteTraffic<'_, Side>,
    slices: &[IoSlice<'_>],
    wire: &mut Buffer,
) -> io::Result<()> {
    let mut left: usize = slices.iter().map(|slice| slice.len()).sum();
    wire.reserve(left + left.div_ceil(RECORD_SIZE) * RECORD_OVERHEAD);
    let mut gathered = Buffer::new();
    for mut rest in slices.iter().map(|slice| &**slice) {
        while !rest.is_empty() {
            let size = left.min(RECORD_SIZE);
            let (mut record, after) = rest.split_at(rest.len().min(size - gathered.len()));
            rest = after;
            if record.len() < size {
                gathered.reserve(size - gathered.len());
                gathered.extend_from_slice(record);
                record = &gathered;
            }
            if record.len() == size {
                append(wire, size, |room| writer.encrypt(record, room))?;
                gathered.clear();
                left -= size;
            }
        }
    }
    Ok(())
}

/// Appends what `write` makes of `size` bytes of plaintext.
fn append(
    wire: &mut Buffer,
    size: usize,
    mut write: impl FnMut(&mut [u8]) -> Result<usize, EncryptError>,
) -> io::Result<()> {
    let (start, mut room) = (wire.len(), size + RECORD_OVERHEAD);
    loop {
        wire.resize(start + room, 0);
        let written = write(&mut wire[start..]);
        wire.truncate(start + written.as_ref().unwrap_or(&0));
        match written {
            Err(EncryptError::InsufficientSize(needed)) => room = needed.required_size,
            other => return other.map(drop).map_err(io::Error::other),
        }
    }
}

fn invalid(error: rustls::Error) -> io::Error {
    io::Error::new(ErrorKind::InvalidData, error)
}
