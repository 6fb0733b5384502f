//! The name that a client asks for, which rustls's unbuffered connection does not tell.

use rustls::server::Acceptor;

pub(super) enum AskedName {
    /// A second reader of the ClientHello, once that has begun.
    Unread(Option<Box<Acceptor>>),
    Read(Option<String>),
}

impl AskedName {
    /// Reads along. A faulty ClientHello is left for the connection itself to refuse.
    pub(super) fn overhear(&mut self, mut received: &[u8]) {
        while let (Self::Unread(reader), [_, ..]) = (&mut *self, received) {
            let reader = reader.get_or_insert_default();
            let name = match (reader.read_tls(&mut received), reader.accept()) {
                (Ok(1..), Ok(None)) => continue,
                (_, Ok(Some(accepted))) => accepted.client_hello().server_name().map(String::from),
                _ => None,
            };
            *self = Self::Read(name);
        }
    }
}
