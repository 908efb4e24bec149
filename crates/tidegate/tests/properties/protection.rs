//! A key is passed over only if that costs no protection.

use tidegate::properties::Properties;

#[test]
fn a_tls_key_is_noted_only_while_it_asks_for_no_more_than_the_client_does() {
    for (key, harmless, stricter) in [
        (
            "ssl.cipher.suites",
            "TLS_AES_256_GCM_SHA384,TLS_AES_128_GCM_SHA256",
            "TLS_AES_256_GCM_SHA384",
        ),
        ("ssl.cipher.suites", "HIGH:!aNULL", "HIGH:!AES128"),
        ("ssl.curves.list", "X25519:P-384", "X25519MLKEM768"),
        ("ssl.sigalgs.list", "RSA+SHA256:RSA+SHA512", "ECDSA+SHA384"),
        ("ssl.trustmanager.algorithm", "PKIX", "Spiffe"),
        ("ssl.truststore.type", "PKCS12", "PKCS11"),
        ("ssl.providers", "default,legacy", "fips,base"),
        ("ssl.provider", "SunJSSE", "BCFIPS"),
    ] {
        let load = |protocol, value| {
            Properties::new().set("security.protocol", protocol).set(key, value).load()
        };
        for (protocol, value) in [("SSL", harmless), ("SSL", ""), ("PLAINTEXT", stricter)] {
            assert_eq!(load(protocol, value).unwrap().notes()[0].key(), key);
        }
        let problem = load("SSL", stricter).expect_err(stricter).to_string();
        assert!(problem.contains(key) && !problem.contains(stricter), "{problem}");
    }
}

#[test]
fn the_security_protocol_of_another_program_is_not_taken_for_none() {
    let properties = Properties::new().set("confluent.topic.security.protocol", "SASL_SSL");
    let problem = properties.load().unwrap_err().to_string();
    assert!(problem.contains("`security.protocol` is missing"), "{problem}");
    properties.set("security.protocol", "PLAINTEXT").load().unwrap();
}
