//! ApiVersions.
//!
//! Departures: only the APIs that are served here are listed.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::api_versions_response::ApiVersion;
use kafka_protocol::messages::{ApiVersionsRequest, ApiVersionsResponse};

use super::{Api, Call, Handler, Reply};
use crate::Release;
use crate::builder::Settings;
use crate::state::State;

impl Handler for ApiVersionsRequest {
    type Response = ApiVersionsResponse;

    fn handle(&self, state: &mut State, call: &Call) -> Reply<Self::Response> {
        let software = [&self.client_software_name, &self.client_software_version];
        let checked =
            call.attempt(|| match call.version < 3 || software.iter().all(|s| legal(s)) {
                true => Ok(()),
                false => Err(ResponseError::InvalidRequest),
            });
        let response = ApiVersionsResponse::default();
        if let Err(error) = checked {
            return Reply::Now(response.with_error_code(error.code()));
        }
        let offers = Api::ALL.iter().filter_map(|api| offer(*api, &state.settings));
        Reply::Now(response.with_api_keys(offers.collect()))
    }
}

/// An ApiVersions request newer than the broker, which is refused in version 0's layout.
pub(crate) struct UnknownVersion;

impl Handler for UnknownVersion {
    type Response = ApiVersionsResponse;

    fn handle(&self, state: &mut State, _: &Call) -> Reply<Self::Response> {
        // Brokers before 2.4 do not say which version to try instead.
        let hint = offer(Api::ApiVersions, &state.settings)
            .filter(|_| state.settings.release != Release::Kafka2_1);
        Reply::Now(
            ApiVersionsResponse::default()
                .with_error_code(ResponseError::UnsupportedVersion.code())
                .with_api_keys(hint.into_iter().collect()),
        )
    }
}

fn offer(api: Api, settings: &Settings) -> Option<ApiVersion> {
    let (min, max) = api.versions(settings).into_inner();
    // Kafka advertises Produce from 0 although it serves it from 3, for old librdkafka's sake.
    let offer = ApiVersion::default()
        .with_api_key(api.key() as i16)
        .with_min_version(if api == Api::Produce { 0 } else { min })
        .with_max_version(max);
    (min <= max).then_some(offer)
}

fn legal(software: &str) -> bool {
    let alphanumeric = |c: char| c.is_ascii_alphanumeric();
    software.starts_with(alphanumeric)
        && software.ends_with(alphanumeric)
        && software.chars().all(|c| alphanumeric(c) || c == '-' || c == '.')
}
