//! One request's way through a broker: decoded, logged, struck by faults, and answered.

use std::time::Duration;

use bytes::{Buf, Bytes};
use kafka_protocol::messages::RequestHeader;
use kafka_protocol::protocol::Decodable;
use tokio::time::{Instant, sleep};

use super::connection::Peer;
use crate::api::{self, AnyRequest, EncodedReply, RequestContext};
use crate::fault::{Action, Stage};
use crate::state::State;
use crate::{Api, Injected, Request};

/// Why a connection serves no more requests.
pub(super) enum Ending {
    Close,
    Silence,
}

impl Peer {
    /// Returns the reply, if one is due, and how long to ignore the connection after it.
    pub(super) async fn exchange(
        &self,
        frame: Bytes,
        in_flight: usize,
    ) -> Result<(Option<Bytes>, Duration), Ending> {
        // One lock covers the striking and the effect, unless a fault comes between them: a test
        // that has seen the request can then rely on its effect.
        let (context, body, answer) = self
            .shared
            .change(|state| {
                let (context, body) = self.take_up(state, frame, in_flight)?;
                let undisturbed =
                    !context.faults.iter().any(|fault| interrupts(fault, Stage::Before));
                let answer = undisturbed.then(|| body.respond(state, &context));
                Some((context, body, answer))
            })
            .ok_or(Ending::Close)?;
        let answer = match answer {
            Some(answer) => answer,
            None => {
                suffer(&context.faults, Stage::Before).await?;
                self.shared.change(|state| body.respond(state, &context))
            }
        };
        let reply = match answer {
            EncodedReply::Frame(frame) => Some(frame.await.ok_or(Ending::Close)?),
            EncodedReply::Nothing => None,
            EncodedReply::Close => return Err(Ending::Close),
        };
        suffer(&context.faults, Stage::After).await?;
        let size = reply.as_ref().map_or(0, Bytes::len);
        self.shared
            .change(|state| *state.journal.reply_bytes.entry(context.api).or_default() += size);
        Ok((reply, context.throttle().unwrap_or_default()))
    }

    /// `None` for a request that is malformed or not on offer, at which Kafka hangs up.
    fn take_up(
        &self,
        state: &mut State,
        mut frame: Bytes,
        in_flight: usize,
    ) -> Option<(RequestContext, Box<dyn AnyRequest>)> {
        let bytes = frame.len();
        let mut start = &frame[..];
        let (api, version) = (Api::from_key(start.try_get_i16().ok()?)?, start.try_get_i16().ok()?);
        let offered = api.versions(&state.settings).contains(&version);
        let header_version = if offered { api.key().request_header_version(version) } else { 1 };
        let header = RequestHeader::decode(&mut frame, header_version).ok()?;
        let body = match (offered, api) {
            (true, _) => api.decode(&frame, version)?,
            (false, Api::ApiVersions) => Box::new(api::UnsupportedApiVersions),
            (false, _) => return None,
        };
        let request = Request {
            api,
            version,
            broker: self.broker,
            connection: self.id,
            client_id: header.client_id.as_deref().unwrap_or_default().into(),
            at: Instant::now(),
            bytes,
            in_flight,
            summary: body.summary(&state.topics),
        };
        let sessions = &state.brokers[self.broker].sessions;
        let faults = state
            .faults
            .strike(&request, &|fault| sessions.holds_partition_of(&request, fault, &state.topics));
        let context = RequestContext {
            shared: self.shared.clone(),
            api,
            version: if offered { version } else { 0 },
            broker: self.broker,
            correlation_id: header.correlation_id,
            client_id: header.client_id.unwrap_or_default(),
            faults,
        };
        state.journal.record(request, state.settings.request_log);
        Some((context, body))
    }
}

fn interrupts(injected: &Injected, stage: Stage) -> bool {
    injected.fault.stage == stage && !matches!(injected.fault.action, Action::Error(_))
}

async fn suffer(faults: &[Injected], stage: Stage) -> Result<(), Ending> {
    for injected in faults.iter().filter(|injected| injected.fault.stage == stage) {
        match injected.fault.action {
            Action::Delay(duration) => sleep(duration).await,
            Action::Hold => injected.released().await,
            Action::Cut => return Err(Ending::Close),
            Action::Silence => return Err(Ending::Silence),
            Action::Error(_) | Action::Throttle(_) => {}
        }
    }
    Ok(())
}
