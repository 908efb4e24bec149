//! ApiVersions.
//!
//! Departures: only the APIs that are served here are listed, and only three features.

use kafka_protocol::ResponseError;
use kafka_protocol::messages::api_versions_response::{
    ApiVersion, FinalizedFeatureKey, SupportedFeatureKey,
};
use kafka_protocol::messages::{ApiVersionsRequest, ApiVersionsResponse};

use super::{Api, Handler, Reply, RequestContext};
use crate::Release;
use crate::builder::Settings;
use crate::state::State;

impl Handler for ApiVersionsRequest {
    type Response = ApiVersionsResponse;

    fn handle(&self, state: &mut State, context: &RequestContext) -> Reply<Self::Response> {
        let software = [&self.client_software_name, &self.client_software_version];
        let checked = context.with_faults(|| {
            if context.version < 3 || software.iter().all(|s| is_valid_software_name(s)) {
                Ok(())
            } else {
                Err(ResponseError::InvalidRequest)
            }
        });
        let response = ApiVersionsResponse::default();
        if let Err(error) = checked {
            return Reply::Now(response.with_error_code(error.code()));
        }
        let api_keys = Api::ALL.iter().filter_map(|api| supported_versions(*api, &state.settings));
        let response = response.with_api_keys(api_keys.collect());
        Reply::Now(if context.version < 3 { response } else { with_features(response, state) })
    }
}

/// An ApiVersions request newer than the broker, which is refused in version 0's layout.
pub(crate) struct UnsupportedApiVersions;

impl Handler for UnsupportedApiVersions {
    type Response = ApiVersionsResponse;

    fn handle(&self, state: &mut State, _: &RequestContext) -> Reply<Self::Response> {
        // Brokers before 2.4 do not say which version to try instead.
        let hint = supported_versions(Api::ApiVersions, &state.settings)
            .filter(|_| state.settings.release != Release::Kafka2_1);
        Reply::Now(
            ApiVersionsResponse::default()
                .with_error_code(ResponseError::UnsupportedVersion.code())
                .with_api_keys(hint.into_iter().collect()),
        )
    }
}

fn with_features(mut response: ApiVersionsResponse, state: &State) -> ApiVersionsResponse {
    let has_consumer_protocol =
        supported_versions(Api::ConsumerGroupHeartbeat, &state.settings).is_some();
    let features = [
        ("group.version", 1, has_consumer_protocol.into()),
        ("share.version", 1, supported_versions(Api::ShareFetch, &state.settings).is_some().into()),
        ("transaction.version", 2, state.settings.transaction_version),
    ];
    for (name, highest, level) in features.into_iter().filter(|(.., level)| *level > 0) {
        let supported = SupportedFeatureKey::default().with_name(name.into());
        response.supported_features.push(supported.with_min_version(1).with_max_version(highest));
        let finalized = FinalizedFeatureKey::default().with_name(name.into());
        response
            .finalized_features
            .push(finalized.with_min_version_level(level).with_max_version_level(level));
    }
    response.with_finalized_features_epoch(state.ids.features_epoch)
}

fn supported_versions(api: Api, settings: &Settings) -> Option<ApiVersion> {
    let (min, max) = api.versions(settings).into_inner();
    // Kafka advertises Produce from 0 although it serves it from 3, for old librdkafka's sake.
    let supported_versions = ApiVersion::default()
        .with_api_key(api.key() as i16)
        .with_min_version(if api == Api::Produce { 0 } else { min })
        .with_max_version(max);
    (min <= max).then_some(supported_versions)
}

fn is_valid_software_name(software: &str) -> bool {
    let alphanumeric = |c: char| c.is_ascii_alphanumeric();
    software.starts_with(alphanumeric)
        && software.ends_with(alphanumeric)
        && software.chars().all(|c| alphanumeric(c) || c == '-' || c == '.')
}
