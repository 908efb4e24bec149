//! Which region a cluster is in.

use reqsign_aws_v4::SharedConfig;
use tidegate::security::PermanentError;

use super::MskIam;
use crate::{Result, context};

pub(super) async fn find(settings: &MskIam, broker: &str) -> Result<String> {
    let region = match settings.region.clone().or_else(|| in_host(broker)) {
        Some(region) => region,
        None => configured(settings).await?.ok_or_else(|| {
            PermanentError::new(format!(
                "the name `{broker}` has no AWS region in it; set AWS_REGION"
            ))
        })?,
    };
    check(&region)?;
    Ok(region)
}

/// A region becomes part of the name of a host that is sent credentials.
pub(super) fn check(region: &str) -> Result<()> {
    if region.is_empty() || !region.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') {
        return Err(PermanentError::new("an AWS region must be a name such as eu-west-1").into());
    }
    Ok(())
}

async fn configured(settings: &MskIam) -> Result<Option<String>> {
    let config =
        settings.source.profile.iter().fold(SharedConfig::new(), SharedConfig::with_profile);
    let region = config.resolve_region(&context::new(settings.source.environment.clone())).await;
    region.map_err(|error| context::failure("cannot read the AWS profile", &error))
}

/// The last, since a cluster's own name comes before its region.
fn in_host(host: &str) -> Option<String> {
    host.to_ascii_lowercase().rsplit('.').find(|label| is_region(label)).map(str::to_owned)
}

/// By its form and not by a list, so that a new region needs no new release.
fn is_region(label: &str) -> bool {
    const DIRECTIONS: [&str; 5] = ["north", "south", "east", "west", "central"];

    let parts: Vec<_> = label.split('-').collect();
    let ([area, direction, number] | [area, _, direction, number]) = parts[..] else {
        return false;
    };
    (area.len() == 2 || area == "eusc")
        && DIRECTIONS.iter().any(|known| direction.starts_with(known))
        && number.parse::<u8>().is_ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_region_is_read_from_each_form_of_name() {
        for (host, region) in [
            ("b-1.orders.abc123.c2.kafka.eu-west-1.amazonaws.com", Some("eu-west-1")),
            ("boot-abc.c1.kafka-serverless.ap-southeast-2.amazonaws.com", Some("ap-southeast-2")),
            ("b-2.us-east-1.abc.c3.kafka.cn-northwest-1.amazonaws.com.cn", Some("cn-northwest-1")),
            ("B-1.X.C1.KAFKA.US-GOV-WEST-1.AMAZONAWS.COM.", Some("us-gov-west-1")),
            ("kafka.eu-central-1.example.com", Some("eu-central-1")),
            ("my-kafka-1.example.com", None),
            ("10.0.0.1", None),
        ] {
            assert_eq!(in_host(host).as_deref(), region, "{host}");
        }
    }

    #[deadline::test]
    async fn a_stated_region_comes_before_the_name_and_that_before_the_environment() {
        let settings = MskIam::new().environment([("AWS_REGION", "sa-east-1")]);
        let named = "b-1.x.kafka.eu-west-1.amazonaws.com";
        assert_eq!(find(&settings, "kafka.internal").await.unwrap(), "sa-east-1");
        assert_eq!(find(&settings, named).await.unwrap(), "eu-west-1");
        assert_eq!(find(&settings.clone().region("us-west-2"), named).await.unwrap(), "us-west-2");
        assert!(find(&settings.region("example.com/"), named).await.is_err());
    }
}
