//! One request's header and broker, and the errors injected into it.

use std::sync::Arc;
use std::time::Duration;

use kafka_protocol::ResponseError;
use kafka_protocol::protocol::StrBytes;

use crate::fault::{Action, Stage};
use crate::state::Shared;
use crate::{Api, Fault, Injected};

#[derive(Clone, Debug)]
pub(crate) struct RequestContext {
    pub shared: Arc<Shared>,
    pub api: Api,
    pub version: i16,
    pub broker: i32,
    pub connection: u64,
    pub correlation_id: i32,
    pub client_id: StrBytes,
    /// The faults that apply to it.
    pub faults: Vec<Injected>,
}

impl RequestContext {
    pub(crate) fn throttle(&self) -> Option<Duration> {
        self.faults.iter().find_map(|injected| match injected.fault.action {
            Action::Throttle(duration) => Some(duration),
            _ => None,
        })
    }

    /// Does the request's `work`, unless an injected error prevents it or replaces its result.
    pub(super) fn with_faults<T, E: From<ResponseError>>(
        &self,
        work: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        self.with_faults_where(|_| true, work)
    }

    /// Likewise, for the part of a request that concerns one topic or partition.
    pub(super) fn with_faults_on<T, E: From<ResponseError>>(
        &self,
        topic: &str,
        partition: impl Into<Option<i32>> + Copy,
        work: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        self.with_faults_where(|fault| fault.covers(topic, partition.into()), work)
    }

    /// Fails with an injected error that names no topic and, by `is_top_level`, belongs at the top
    /// of a reply rather than in its partitions.
    pub(super) fn check_top_level_error(
        &self,
        is_top_level: impl Fn(ResponseError) -> bool,
    ) -> Result<(), ResponseError> {
        match self.with_faults_on("", None, || Ok(())) {
            Err(error) if is_top_level(error) => Err(error),
            _ => Ok(()),
        }
    }

    fn with_faults_where<T, E: From<ResponseError>>(
        &self,
        applies: impl Fn(&Fault) -> bool,
        work: impl FnOnce() -> Result<T, E>,
    ) -> Result<T, E> {
        let injected = self.faults.iter().find_map(|injected| match injected.fault.action {
            Action::Error(code) if applies(&injected.fault) => {
                Some((injected.fault.stage, ResponseError::try_from_code(code)?))
            }
            _ => None,
        });
        let Some((stage, error)) = injected else { return work() };
        if stage == Stage::After {
            let _ = work();
        }
        Err(error.into())
    }
}
