//! The libraries' advice, which names their methods, in the words of the command line.

pub(crate) const SEEK: &str = "seek to go on, or choose a reset policy";

const REWORDED: &[(&str, &str)] = &[
    (SEEK, "start elsewhere with -o, or pass -X auto.offset.reset=earliest"),
    ("(seek to ", "(start this partition, or reset the group, at offset "),
    (
        "give Config::sasl a token provider",
        "use sasl.oauthbearer.method=oidc with a client id and secret",
    ),
    (", or give Config::sasl a provider with Sasl::oauth_bearer", ""),
    ("from properties or from Config::sasl", "from properties"),
    (", or of tidegate-auth with Properties::logins", ""),
    ("set it with Admin::alter_configs", "set it with `tidegate configs alter`"),
    (
        "statistics come from Client::stats, and logs go to tracing",
        "use --stats for statistics, and -v for logs",
    ),
    (
        "records are bytes here, and the application encodes them",
        "records are bytes here, but for --decode and --encode",
    ),
    ("set Tls::server_name", "give -b a host name or an address"),
    ("; use RegistryBuilder::dialer", ""),
    (" within max_unpacked_bytes", " within 256 MiB"),
    ("max_reply_bytes", "receive.message.max.bytes"),
    ("retry_backoff", "retry.backoff.ms"),
    ("max_in_flight must", "max.in.flight must"),
    ("batch_bytes", "batch.size"),
    ("buffer_bytes", "buffer.memory"),
    ("max_request_bytes", "max.request.size"),
    ("delivery_timeout", "delivery.timeout.ms"),
    ("compression_level", "compression.level"),
    ("transaction_timeout", "transaction.timeout.ms"),
    ("session_timeout", "session.timeout.ms"),
    ("heartbeat_interval and rebalance_timeout", "heartbeat.interval.ms and max.poll.interval.ms"),
    ("commit_interval", "auto.commit.interval.ms"),
    ("server_assignor", "group.remote.assignor"),
];

pub(crate) fn reworded(message: impl ToString) -> String {
    REWORDED
        .iter()
        .fold(message.to_string(), |text, (library, own)| replace_phrase(&text, library, own))
}

/// Leaves alone what is only part of a longer name, such as a topic's.
fn replace_phrase(text: &str, phrase: &str, replacement: &str) -> String {
    let is_in_name = |character: char| character.is_alphanumeric() || "_-.`[".contains(character);
    let mut out = String::new();
    let mut copied = 0;
    for (at, _) in text.match_indices(phrase) {
        let end = at + phrase.len();
        let is_part = !phrase.contains(' ')
            && (text[..at].ends_with(is_in_name) || text[end..].starts_with(is_in_name));
        if !is_part {
            out += &text[copied..at];
            out += replacement;
            copied = end;
        }
    }
    out + &text[copied..]
}
