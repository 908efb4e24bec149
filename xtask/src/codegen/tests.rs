use serde_json::{Value, json};

use super::*;

/// The module for an API of versions 1 to 4, the last unstable, whose request has these fields.
fn module(fields: Value) -> Result<String> {
    let message = |name: &str, fields: Value| {
        let schema = json!({
            "name": name, "apiKey": 7, "fields": fields,
            "validVersions": "1-4", "latestVersionUnstable": true, "flexibleVersions": "2+",
        });
        Message::parse(&format!("// A comment.\n{schema}"))
    };
    render::api("Ping", &message("PingRequest", fields)?, &message("PingResponse", json!([]))?)
}

#[test]
fn an_unstable_version_and_its_fields_are_left_out() {
    let source =
        module(json!([{ "name": "NewRecord", "type": "bool", "versions": "4+" }])).unwrap();
    assert!(source.contains("versions 1..=3, flexible from 2"), "{source}");
    assert!(!source.contains("new_record"), "{source}");
}

#[test]
fn a_line_states_only_what_differs_from_its_message() {
    let source = module(json!([
        { "name": "Late", "type": "int32", "versions": "2+", "tag": 5, "default": "-1" },
        { "name": "ClientID", "type": "string", "versions": "0-2", "nullableVersions": "2+",
          "flexibleVersions": "none", "about": "Prose." },
    ]));
    let expected = "
    PingRequest: Encode {
        client_id: Option<String> [until: 2, null_since: 2, flexible: false] = Some(String::default());
    } + {
        5 => late: i32 [since: 2] = -1;
    }
";
    assert!(source.as_ref().unwrap().contains(expected), "{source:?}");
}

#[test]
fn what_the_notation_cannot_say_is_refused_by_name() {
    for field in [
        json!({ "name": "Odd", "type": "uint128", "versions": "0+" }),
        json!({ "name": "Odd", "type": "string", "versions": "0+", "flexibleVersions": "3+" }),
        json!({ "name": "Odd", "type": "bool", "versions": "0+", "tag": 0, "taggedVersions": "3+" }),
    ] {
        assert_eq!(module(json!([field])).unwrap_err().to_string(), "in Odd");
    }
}

#[test]
fn files_that_are_missing_changed_or_left_over_are_stale() {
    let output = workspace().join(OUTPUT);
    let mut wanted = Files::new();
    for name in stale_files(&output, &Files::new()).unwrap() {
        wanted.insert(name.clone(), fs::read_to_string(output.join(name)).unwrap());
    }
    assert!(stale_files(&output, &wanted).unwrap().is_empty());

    wanted.insert("fetch.rs".to_owned(), String::new());
    wanted.insert("ping.rs".to_owned(), String::new());
    wanted.remove("produce.rs");
    assert_eq!(stale_files(&output, &wanted).unwrap(), ["fetch.rs", "ping.rs", "produce.rs"]);
}
