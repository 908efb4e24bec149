//! TLS, logins and ACLs on one broker that has a listener for each case.

mod access;
mod files;
mod fixture;
mod hello;
mod logins;
mod oidc;
mod pki;
mod stores;
mod tls;

use std::panic::AssertUnwindSafe;
use std::time::Duration;

use fixture::Fixture;
use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, join_all};
use harness::Result;

macro_rules! checks {
    ($fixture:expr; $($check:path),* $(,)?) => {
        [$(run(stringify!($check), $check($fixture).boxed_local())),*]
    };
}

/// The checks share a cluster because starting one takes longer than all of them.
#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs Kafka"]
async fn a_secured_broker_is_reached_and_every_refusal_names_its_cause() -> Result<()> {
    let fixture = Fixture::start().await?;
    let checks = checks![&fixture;
        tls::every_authority_of_a_bundle_is_trusted,
        tls::both_versions_are_spoken_unless_one_is_required,
        tls::a_bad_certificate_is_refused_with_the_reason,
        tls::names_are_normalised_and_can_be_overridden,
        tls::skipping_the_name_check_skips_nothing_else,
        tls::tls_on_one_side_only_is_recognised,
        tls::a_client_certificate_is_sent_with_its_intermediate,
        tls::a_missing_or_foreign_client_certificate_is_named,
        tls::a_rotated_certificate_serves_new_connections,
        stores::every_format_of_key_and_store_is_read,
        stores::a_wrong_password_or_a_damaged_store_is_named,
        logins::every_mechanism_logs_in,
        logins::a_wrong_password_or_token_fails_at_once,
        logins::a_login_on_one_side_only_is_recognised,
        logins::renewals_under_pipelined_load_lose_nothing,
        logins::a_change_of_principal_costs_only_a_new_connection,
        oidc::a_token_is_fetched_over_tls_and_shared,
        oidc::a_refusal_is_final_and_an_outage_is_not,
        access::a_missing_acl_is_named_for_producing_and_reading,
        access::a_missing_acl_is_named_for_a_group_of_either_protocol,
        files::files_of_librdkafka_connect,
        files::files_of_the_java_client_connect,
    ];
    let failed: Vec<_> = join_all(checks).await.into_iter().flatten().collect();
    assert!(failed.is_empty(), "{failed:#?}");
    Ok(())
}

/// Describes the check's failure, if it fails.
async fn run(name: &str, check: LocalBoxFuture<'_, Result<()>>) -> Option<String> {
    let problem = match tokio::time::timeout(
        Duration::from_secs(180),
        AssertUnwindSafe(check).catch_unwind(),
    )
    .await
    {
        Ok(Ok(Ok(()))) => return None,
        Ok(Ok(Err(error))) => format!("{error:#}"),
        Ok(Err(_)) => "panicked".to_owned(),
        Err(elapsed) => elapsed.to_string(),
    };
    Some(format!("{name}: {problem}"))
}
