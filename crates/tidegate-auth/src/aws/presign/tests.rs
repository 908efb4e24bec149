use std::process::Stdio;

use super::*;

const SECRET: &str = "secret/with+signs";
const SESSION_TOKEN: &str = "a+b/c==~ d";

fn credentials(session_token: Option<&str>) -> Credential {
    Credential {
        access_key_id: "AKIDEXAMPLE".into(),
        secret_access_key: SECRET.into(),
        session_token: session_token.map(Into::into),
        expires_in: None,
    }
}

/// The signatures are those of aws-msk-iam-sasl-signer-python 1.0.2, on a frozen clock.
#[test]
fn signatures_equal_those_of_amazons_signer_for_python() {
    for (time, region, session_token, signature) in [
        (
            "2024-02-29T23:59:59Z",
            "eu-west-1",
            None,
            "2939dcf0d59072a1f260e7f886d4c4193ecc9d6079750c005a88631f56377679",
        ),
        (
            "2031-01-01T00:00:00Z",
            "us-gov-west-1",
            Some("a+b/c==~ ü"),
            "eb89c735c12fdbc16ed8e9cb992322d762a86497a067232c8bee4c2459698f5b",
        ),
    ] {
        let host = format!("kafka.{region}.amazonaws.com");
        let request =
            SignedRequest::new(&host, region, &credentials(session_token), time.parse().unwrap());
        let url = request.unwrap().to_url();
        assert!(
            url.contains(&format!("&X-Amz-Signature={signature}&User-Agent=tidegate%2F")),
            "{url}"
        );
    }
}

/// That library has no clock to set, so ours signs at the time that it chose.
#[test]
#[ignore = "needs Java"]
fn messages_equal_those_of_the_vendors_own_library() -> harness::Result<()> {
    const HOST: &str = "b-1.orders.abc123.c2.kafka.eu-west-1.amazonaws.com";

    for session_token in [None, Some(SESSION_TOKEN)] {
        let mut java = harness::vendors_command()?;
        java.args(["amazon", HOST, "AKIDEXAMPLE", SECRET, AGENT]).args(session_token);
        let theirs: Value =
            serde_json::from_slice(&java.stderr(Stdio::inherit()).output()?.stdout)?;
        let time = theirs["x-amz-date"].as_str().unwrap().parse()?;
        let ours =
            SignedRequest::new(HOST, "eu-west-1", &credentials(session_token), time).unwrap();
        assert_eq!(serde_json::from_str::<Value>(&ours.to_json())?, theirs);
    }
    Ok(())
}

#[test]
fn a_token_ends_with_its_signature_or_its_credentials() {
    let now = Timestamp::now();
    for (left, life) in [(None, 900), (Some(3600), 900), (Some(60), 60)] {
        let expires_in = left.map(|left| now + Duration::from_secs(left));
        let request = SignedRequest::new(
            "host",
            "eu-west-1",
            &Credential { expires_in, ..credentials(None) },
            now,
        );
        assert_eq!(request.unwrap().expires, (now + Duration::from_secs(life)).as_system_time());
    }
}
