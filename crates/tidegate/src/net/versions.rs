use tidegate_wire::protocol::Api;
use tidegate_wire::protocol::messages::api_versions::ApiVersionsResponse;

use super::Peer;
use crate::error::{ErrorKind, Result};

/// What one broker speaks.
#[derive(Debug)]
pub(super) struct Versions {
    /// API key, lowest version and highest version.
    apis: Box<[(i16, i16, i16)]>,
    features: Box<[(String, i16)]>,
}

impl Versions {
    pub(super) fn new(response: ApiVersionsResponse) -> Self {
        let features = response.finalized_features.into_iter();
        Self {
            apis: response
                .api_keys
                .iter()
                .map(|api| (api.api_key, api.min_version, api.max_version))
                .collect(),
            features: features.map(|feature| (feature.name, feature.max_version_level)).collect(),
        }
    }

    /// The highest version that both sides speak, up to `cap`.
    pub(super) fn choose(&self, api: Api, cap: Option<i16>, peer: &Peer) -> Result<i16> {
        let (name, low, high) =
            (api.name, api.min_version, api.max_version.min(cap.unwrap_or(i16::MAX)));
        let problem = match self.apis.iter().find(|(key, ..)| *key == api.key) {
            Some(&(_, min, max)) if min.max(low) <= max.min(high) => return Ok(max.min(high)),
            Some((_, min, max)) => {
                format!("speaks {name} v{min} to v{max}, and this call needs v{low} to v{high}")
            }
            None => format!("does not support {name}"),
        };
        Err(peer.error(ErrorKind::Unsupported, format!("{peer} {problem}")))
    }

    pub(super) fn feature(&self, name: &str) -> i16 {
        self.features.iter().find(|(feature, _)| feature == name).map_or(0, |&(_, level)| level)
    }
}
