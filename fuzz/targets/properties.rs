//! Properties files, and the keys and certificates that they name. The input's first byte chooses the check and the
//! client that they were written for.

#![no_main]

use std::sync::LazyLock;
use std::{env, fs, process};

use tidegate::properties::{Origin, Properties};
use tidegate::{ErrorKind, fuzzing};
use tidegate_schema::Registry;

const SECRET: &str = "hunter2";

/// The keys that the manual names.
static KEYS: LazyLock<Vec<&str>> = LazyLock::new(|| {
    let pages = [include_str!("../../docs/settings.md"), include_str!("../../docs/security.md")];
    let is_key = |word: &&str| {
        let error = Properties::new().set(*word, "1").load().err();
        error.is_none_or(|error| !error.to_string().contains("not a known property"))
    };
    // The manual also quotes whole lines, such as `key=value`.
    let quoted = pages.iter().flat_map(|page| page.split('`'));
    let quoted = quoted.filter(|word| !word.contains([' ', '\n', '=', ':', '\\']));
    let mut keys = Vec::from_iter(quoted.filter(is_key));
    keys.sort();
    keys.dedup();
    assert!((50..=256).contains(&keys.len()), "{} keys", keys.len());
    keys
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let [choice, data @ ..] = input else { return };
    if *choice == b'T' {
        return a_certificate_is_harmless_on_a_terminal(data);
    }
    let blank = match choice / 4 % 3 {
        0 => Properties::new(),
        1 => Properties::new().written_for(Origin::Java),
        _ => Properties::new().written_for(Origin::Librdkafka),
    };
    match (choice % 4, str::from_utf8(data)) {
        (0, Ok(text)) => no_text_brings_out_a_secret(blank, text),
        (1, Ok(password)) => a_password_passes_through_jaas(password),
        (2, _) => escaped_lines_mean_what_pairs_do(data),
        _ => a_file_means_the_same_in_utf_16(blank, data),
    }
});

/// All that can be seen of the outcome, apart from line numbers and file names.
fn outcome(properties: &Properties) -> Result<String, String> {
    // Loading makes no request, for a token or a schema.
    let logins = tidegate_auth::logins_with_environment::<_, &str, &str>([]);
    let loaded = properties.clone().logins(logins).load().map_err(|error| {
        assert_eq!(error.kind(), ErrorKind::Config);
        format!("{error:?}")
    })?;
    let config = loaded.config();
    let notes = Vec::from_iter(loaded.notes().iter().map(|note| note.key()));
    let registry = Registry::from_properties(&loaded).is_ok();
    let ids = (loaded.group_id(), loaded.transactional_id());
    Ok(format!(
        "{:?}",
        (&config, fuzzing::check_config(&config), ids, loaded.start(), notes, registry)
    ))
}

fn no_text_brings_out_a_secret(blank: Properties, text: &str) {
    let keys = ["sasl.password", "ssl.key.password", "sasl.oauthbearer.client.secret"];
    let secrets = keys.map(|key| format!("{key}={SECRET}\n")).concat();
    let _ = outcome(&blank.clone().text(text));
    let (Ok(shown) | Err(shown)) = outcome(&blank.text(secrets + text));
    assert!(!shown.contains(SECRET) || text.to_lowercase().contains(SECRET), "{shown}");
}

fn a_password_passes_through_jaas(password: &str) {
    let quoted = password.replace('\\', r"\\").replace('"', r#"\""#);
    let jaas = escape(&format!(r#"Module required username="u" password="{quoted}";"#));
    let text = format!("security.protocol=SASL_SSL\nsasl.mechanism=PLAIN\nsasl.jaas.config={jaas}");
    let config = Properties::new().text(text).load().unwrap().config();
    assert!(fuzzing::has_plain_password(&config, password), "{password:?}");
}

/// Each line's first byte chooses a key, so that the time goes into values and how they combine.
fn escaped_lines_mean_what_pairs_do(data: &[u8]) {
    let (mut pairs, mut text) = (Properties::new(), String::new());
    for (key, value) in data.split(|&byte| byte == b'\n').filter_map(<[u8]>::split_first) {
        let (key, value) = (KEYS[usize::from(*key) % KEYS.len()], String::from_utf8_lossy(value));
        pairs = pairs.set(key, value.trim_end());
        text += &format!("{key} = \\\r\n  {}\n", escape(&value));
    }
    assert_eq!(outcome(&pairs).ok(), outcome(&Properties::new().text(text)).ok());
}

fn a_file_means_the_same_in_utf_16(blank: Properties, data: &[u8]) {
    let path = env::temp_dir().join(format!("tidegate-fuzz-{}.properties", process::id()));
    let load = |bytes: &[u8]| {
        fs::write(&path, bytes).unwrap();
        let outcome = outcome(&blank.clone().file(&path));
        fs::remove_file(&path).unwrap();
        outcome
    };
    let as_given = load(data);
    // A NUL is how UTF-16 without a mark is recognised.
    if let Some(text) = str::from_utf8(data).ok().filter(|text| !text.contains('\0')) {
        let units = [0xfeff].into_iter().chain(text.encode_utf16());
        assert_eq!(load(&Vec::from_iter(units.flat_map(u16::to_le_bytes))), as_given);
    }
}

fn a_certificate_is_harmless_on_a_terminal(file: &[u8]) {
    match fuzzing::describe_tls_file(file) {
        Ok(shown) => assert!(!shown.concat().contains(char::is_control), "{shown:?}"),
        Err(error) => assert_eq!(error.kind(), ErrorKind::Config),
    }
}

/// As Java's `Properties::store` may.
fn escape(value: &str) -> String {
    let escape = |unit: u16| match u8::try_from(unit) {
        Ok(b'\n') => r"\n".to_owned(),
        Ok(byte @ (b'\\' | b':' | b'=' | b'#' | b'!')) => format!("\\{}", char::from(byte)),
        Ok(byte) if byte.is_ascii_graphic() => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    value.encode_utf16().map(escape).collect()
}
