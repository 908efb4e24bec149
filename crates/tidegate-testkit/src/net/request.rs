//! One request's way through a broker: it is decoded, logged, matched against faults and answered.

use std::time::Duration;

use bytes::{Buf, Bytes};
use kafka_protocol::messages::RequestHeader;
use kafka_protocol::protocol::Decodable;
use tokio::time::{Instant, sleep};

use super::connection::ConnectionTask;
use crate::api::{self, AnyRequest, EncodedReply, RequestContext};
use crate::fault::{Action, Stage};
use crate::state::State;
use crate::{Api, Injected, Request};

/// Why a connection serves no more requests.
pub(super) enum StopReason {
    Close,
    LoseReply,
}

impl ConnectionTask {
    /// Returns the reply, if one is due, and how long to ignore the connection after it.
    pub(super) async fn handle_request(
        &self,
        frame: Bytes,
        in_flight: usize,
    ) -> Result<(Option<Bytes>, Duration), StopReason> {
        // One lock covers counting the request and its effect, unless a fault comes between
        // them: a test that has seen the request can then rely on its effect.
        let (context, body, reply) = self
            .shared
            .change(|state| {
                let (context, body) = self.parse_request(state, frame, in_flight)?;
                let uninterrupted =
                    !context.faults.iter().any(|fault| interrupts(fault, Stage::Before));
                let reply = uninterrupted.then(|| body.respond(state, &context));
                Some((context, body, reply))
            })
            .ok_or(StopReason::Close)?;
        let reply = match reply {
            Some(reply) => reply,
            None => {
                apply_faults(&context.faults, Stage::Before).await?;
                self.shared.change(|state| body.respond(state, &context))
            }
        };
        let reply = match reply {
            EncodedReply::Frame(frame) => Some(frame.await.ok_or(StopReason::Close)?),
            EncodedReply::Nothing => None,
            EncodedReply::Close => return Err(StopReason::Close),
        };
        apply_faults(&context.faults, Stage::After).await?;
        let size = reply.as_ref().map_or(0, Bytes::len);
        self.shared
            .change(|state| *state.request_log.reply_bytes.entry(context.api).or_default() += size);
        Ok((reply, context.throttle().unwrap_or_default()))
    }

    /// `None` for a request that is malformed or unsupported, at which Kafka hangs up.
    fn parse_request(
        &self,
        state: &mut State,
        mut frame: Bytes,
        in_flight: usize,
    ) -> Option<(RequestContext, Box<dyn AnyRequest>)> {
        let bytes = frame.len();
        let mut start = &frame[..];
        let api = Api::from_key(start.try_get_i16().ok()?)?;
        let version = start.try_get_i16().ok()?;
        let supported = api.versions(&state.settings).contains(&version);
        let header_version = if supported { api.key().request_header_version(version) } else { 1 };
        let header = RequestHeader::decode(&mut frame, header_version).ok()?;
        let body = match (supported, api) {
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
        let faults = state.faults.trigger(&request, &|fault| {
            sessions.holds_partition_of(&request, fault, &state.topics)
        });
        let context = RequestContext {
            shared: self.shared.clone(),
            api,
            version: if supported { version } else { 0 },
            broker: self.broker,
            connection: self.id,
            correlation_id: header.correlation_id,
            client_id: header.client_id.unwrap_or_default(),
            faults,
        };
        state.request_log.record(request, state.settings.request_log_capacity);
        Some((context, body))
    }
}

fn interrupts(injected: &Injected, stage: Stage) -> bool {
    injected.fault.stage == stage && !matches!(injected.fault.action, Action::Error(_))
}

async fn apply_faults(faults: &[Injected], stage: Stage) -> Result<(), StopReason> {
    for injected in faults.iter().filter(|injected| injected.fault.stage == stage) {
        match injected.fault.action {
            Action::Delay(duration) => sleep(duration).await,
            Action::Hold => injected.released().await,
            Action::Cut => return Err(StopReason::Close),
            Action::LoseReply => return Err(StopReason::LoseReply),
            Action::Error(_) | Action::Throttle(_) => {}
        }
    }
    Ok(())
}
