//! Command lines typed from habit: connection flags first, and the flags of kcat and of Kafka's scripts.

use std::ffi::OsString;

use clap::builder::StyledStr;
use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Arg, Args, Command};

use crate::connection::ConnectionArgs;

/// kcat's modes, and the commands that they are.
const MODES: [(&str, &str); 2] = [("-C", "consume"), ("-P", "produce")];

/// Flags that have no twin here, and what to use.
const EQUIVALENTS: &[(&str, &str)] = &[
    ("-C -P", "the commands are `tidegate consume` and `tidegate produce`"),
    ("-L", "use `tidegate cluster`, `tidegate topics list` or `tidegate topics describe TOPIC`"),
    ("-Q", "use `tidegate topics offsets TOPIC --at TIME`"),
    ("-s -r", "to decode records, use `consume --registry URL --decode value`"),
    ("-d", "for logs, use -v or -vv"),
    ("--list", "`list` is a command here, as in `tidegate topics list`"),
    (
        "--describe",
        "`describe` is a command here, as in `tidegate topics describe TOPIC`; see also `groups lag`",
    ),
    ("--create", "`create` is a command here, as in `tidegate topics create TOPIC`"),
    ("--alter", "`alter` is a command here, as in `tidegate topics alter TOPIC`"),
    ("--delete", "`delete` is a command here, as in `tidegate topics delete TOPIC`"),
    ("--reset-offsets", "use `tidegate groups reset GROUP`"),
    (
        "--topic --group",
        "name it after the command, as in `tidegate topics describe TOPIC` or `groups lag GROUP`",
    ),
    ("--zookeeper", "name a broker with -b"),
    ("--timeout-ms", "to stop at the end of the topic, use -e"),
    ("--isolation-level", "use -X isolation.level=read_uncommitted"),
    ("--formatter --formatter-property", "use -K, -f FORMAT or -J"),
    ("--reader-property --line-reader", "use -K DELIM or -J"),
    ("--include --whitelist", "repeat -t for each topic"),
    ("--compression-codec", "use -z CODEC"),
];

/// The arguments with the command first, where clap expects it. Any that are not understood are left for it to report.
pub(crate) fn rearrange(mut arguments: Vec<OsString>, root: &Command) -> Vec<OsString> {
    let connection = ConnectionArgs::augment_args(Command::new("connection"));
    let flags: Vec<_> = connection.get_arguments().chain(root.get_arguments()).collect();
    let mut first = 1;
    while let Some(words) =
        arguments.get(first).and_then(|word| words_in_flag(word.to_str()?, &flags))
    {
        first += words;
    }
    let Some(end) = end_of_command(&arguments, first, root) else {
        let mode = |at: usize| Some((at, MODES.iter().find(|(flag, _)| arguments[at] == *flag)?.1));
        if let Some((at, command)) = (first..arguments.len()).find_map(mode) {
            arguments.remove(at);
            arguments.insert(1, command.into());
        } else if first < arguments.len() {
            // Without a command the leading flags are unknown too, and would be reported in place of the true fault.
            arguments.drain(1..first);
        }
        return arguments;
    };
    arguments[1..end].rotate_left(first - 1);
    arguments
}

/// How many words `word` and its value take, if it is one of `flags`.
fn words_in_flag(word: &str, flags: &[&Arg]) -> Option<usize> {
    let (flag, has_value) = match word.strip_prefix("--") {
        Some(long) => {
            let name = long.split('=').next()?;
            let is_named = |flag: &&&Arg| {
                flag.get_long() == Some(name)
                    || flag.get_all_aliases().is_some_and(|aliases| aliases.contains(&name))
            };
            (flags.iter().find(is_named)?, long.contains('='))
        }
        None => {
            let mut letters = word.strip_prefix('-')?.chars();
            let letter = letters.next()?;
            (flags.iter().find(|flag| flag.get_short() == Some(letter))?, letters.next().is_some())
        }
    };
    let takes_next =
        flag.get_action().takes_values() && !flag.is_require_equals_set() && !has_value;
    Some(1 + usize::from(takes_next))
}

/// Where the names of commands end that begin at `first`, if there are any.
fn end_of_command(arguments: &[OsString], first: usize, root: &Command) -> Option<usize> {
    let (mut command, mut end) = (root, first);
    while let Some(nested) = arguments.get(end).and_then(|name| command.find_subcommand(name)) {
        command = nested;
        end += 1;
    }
    (end > first).then_some(end)
}

/// Replaces clap's guesses at an unknown flag with its equivalent, if it is another tool's.
pub(crate) fn with_equivalent(mut error: clap::Error) -> clap::Error {
    let Some(ContextValue::String(unknown)) = error.get(ContextKind::InvalidArg) else {
        return error;
    };
    let unknown = unknown.split('=').next().unwrap_or_default();
    let equivalent =
        EQUIVALENTS.iter().find(|(flags, _)| flags.split(' ').any(|flag| flag == unknown));
    if let (ErrorKind::UnknownArgument, Some((_, tip))) = (error.kind(), equivalent) {
        error.remove(ContextKind::SuggestedArg);
        error.insert(ContextKind::Suggested, ContextValue::StyledStrs(vec![StyledStr::from(*tip)]));
    }
    error
}

/// What to use for a `--property` of Kafka's console tools, which sets their format and not their client.
pub(crate) fn console_property(key: &str) -> Option<&'static str> {
    match key {
        "print.key" | "parse.key" | "key.separator" => Some("-K DELIM"),
        "line.separator" => Some("-D DELIM"),
        "null.literal" | "null.marker" => Some("-Z"),
        _ if key.starts_with("print.") => Some("-f FORMAT, or -J"),
        _ if key == "parse.headers" || key.starts_with("headers.") => Some("-H NAME=VALUE, or -J"),
        _ => None,
    }
}
