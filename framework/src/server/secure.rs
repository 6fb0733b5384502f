//! A server's addresses that speak TLS.

use anser_reactor::task::Handler;

use super::signals::{complain, say};
use super::{Endpoint, Server};
use crate::monitor::log_limited;
use crate::tls::Acceptor;
use crate::{Conn, task, time};

impl Server {
    /// Has every address of the next [`serve`](Self::serve) speak TLS. A handler starts once
    /// its handshake has succeeded.
    pub fn tls(mut self, acceptor: Acceptor) -> Self {
        self.tls.0 = Some(acceptor);
        self
    }

    /// A file that cannot be used fails the start.
    #[cfg(feature = "cli")]
    pub(crate) fn tls_from_files<P: AsRef<std::path::Path>>(
        mut self,
        chains: &[P],
        keys: &[P],
    ) -> Self {
        if chains.len() != keys.len() {
            self.note_mistake("give one --tls-key for each --tls-cert".into());
        }
        let load = |(chain, key)| crate::tls::Identity::load(chain, key);
        let identities: std::io::Result<Vec<_>> = chains.iter().zip(keys).map(load).collect();
        match identities.and_then(Acceptor::new) {
            Ok(acceptor) => self = self.tls(acceptor),
            Err(error) => _ = self.mistake.get_or_insert(error),
        }
        self
    }

    pub(super) fn take_tls(&mut self) -> Option<Acceptor> {
        let (acceptor, protocols) = std::mem::take(&mut self.tls);
        acceptor.map(|acceptor| acceptor.or_protocols(protocols))
    }

    /// What has every address read its certificates again, if any has TLS.
    pub(super) fn certificate_reloader(&self) -> Option<Box<dyn Fn() + Send>> {
        let acceptors: Vec<_> = self.endpoints.iter().filter_map(|it| it.tls.clone()).collect();
        if acceptors.is_empty() {
            return None;
        }
        Some(Box::new(move || {
            let outcomes = acceptors.iter().map(Acceptor::reload);
            match outcomes.fold(Ok(()), Result::and) {
                Ok(()) => say("reloaded the certificates"),
                Err(error) => complain(format_args!("keeping the old certificates: {error}")),
            }
        }))
    }
}

impl Endpoint {
    pub(super) fn start_after_handshake(&self, acceptor: &Acceptor, conn: Conn) {
        let (handshake, handler) = (acceptor.handshake(conn), self.handler.clone());
        // The handshake has its own timeout, and this keeps the idle timeout out of it.
        conn.set_deadline(Some(time::now() + acceptor.timeout));
        task::spawn(async move {
            let outcome = handshake.await;
            conn.set_deadline(None);
            match outcome {
                Ok(()) => Handler::start(conn, || handler(conn)),
                Err(error) => log_limited!(debug, %error, "a TLS handshake failed"),
            }
        });
    }
}
