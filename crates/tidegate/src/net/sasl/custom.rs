//! Running a mechanism that the application supplied.

use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::BoxFuture;

use super::{Authenticator, auth_error, foreign_error};
use crate::config::security::{DynMechanism, Sasl, SaslExchange, SaslTransport};
use crate::error::{Error, Result};
use crate::runtime::catch_panic;

pub(super) async fn log_in(
    authenticator: &mut Authenticator<'_>,
    sasl: &Sasl,
    mechanism: &dyn DynMechanism,
) -> Result<()> {
    let host = &*authenticator.channel.peer.address.host;
    let mut transport = Transport { authenticator, sasl, state: State::Unused };
    let mut exchange = SaslExchange { host, transport: &mut transport };
    let outcome = catch_panic("the SASL mechanism", mechanism.run(&mut exchange)).await?;
    match (transport.state, outcome) {
        (State::Failed(error), _) => Err(error),
        (_, Err(cause)) => Err(foreign_error("the mechanism failed", cause)),
        (State::Unused, Ok(())) => Err(auth_error("the mechanism sent nothing")),
        (State::Sending, Ok(())) => Err(abandoned()),
        (State::Answered, Ok(())) => Ok(()),
    }
}

struct Transport<'a, 'b> {
    authenticator: &'a mut Authenticator<'b>,
    sasl: &'a Sasl,
    state: State,
}

/// Kept here, so that no mistake in a mechanism yields a connection that has not logged in or is in mid-request.
enum State {
    Unused,
    Sending,
    Answered,
    Failed(Error),
}

impl SaslTransport for Transport<'_, '_> {
    fn send<'a>(&'a mut self, message: &'a [u8]) -> BoxFuture<'a, Result<Vec<u8>>> {
        async move {
            let is_first = match &self.state {
                State::Unused => true,
                State::Answered => false,
                State::Sending => return Err(abandoned()),
                State::Failed(error) => return Err(error.clone()),
            };
            self.state = State::Sending;
            let reply = self.round_trip(message, is_first).await;
            self.state = match &reply {
                Ok(_) => State::Answered,
                Err(error) => State::Failed(error.clone()),
            };
            reply.map(Vec::from)
        }
        .boxed()
    }
}

impl Transport<'_, '_> {
    async fn round_trip(&mut self, message: &[u8], is_first: bool) -> Result<Bytes> {
        if is_first {
            self.authenticator.sasl_handshake(self.sasl).await?;
        }
        self.authenticator.sasl_authenticate(Bytes::copy_from_slice(message)).await
    }
}

fn abandoned() -> Error {
    auth_error("the mechanism did not wait for the broker's reply").retriable(true)
}
