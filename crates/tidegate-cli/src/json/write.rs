use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use tidegate::{MessageRef, TimestampKind};

use crate::consume::decode::Decoded;
use crate::output::number;

/// Appends a record as one line.
pub(crate) fn write(message: MessageRef<'_>, decoded: Decoded<'_>, out: &mut Vec<u8>) {
    out.extend_from_slice(br#"{"topic":"#);
    string(message.topic(), out);
    out.extend_from_slice(br#","partition":"#);
    number(message.partition(), out);
    out.extend_from_slice(br#","offset":"#);
    number(message.offset(), out);
    out.extend_from_slice(match message.timestamp_kind() {
        TimestampKind::Create => br#","tstype":"create","ts":"#,
        TimestampKind::LogAppend => br#","tstype":"logappend","ts":"#,
        _ => br#","tstype":"unknown","ts":"#,
    });
    number(message.timestamp(), out);
    out.extend_from_slice(br#","headers":["#);
    for (index, header) in message.headers().enumerate() {
        out.extend_from_slice(if index == 0 { br#"{"name":"# } else { br#",{"name":"# });
        data(Some(header.name_bytes()), out);
        out.extend_from_slice(br#","value":"#);
        data(header.value(), out);
        out.push(b'}');
    }
    out.extend_from_slice(br#"],"key":"#);
    data(message.key(), out);
    out.extend_from_slice(br#","payload":"#);
    data(message.value(), out);
    if let Some(json) = decoded.key {
        out.extend_from_slice(br#","decoded_key":"#);
        inert_json(json, out);
    }
    if let Some(json) = decoded.value {
        out.extend_from_slice(br#","decoded_payload":"#);
        inert_json(json, out);
    }
    out.extend_from_slice(b"}\n");
}

/// In one line of JSON a control character can only be within a string, where an escape means the same.
fn inert_json(json: &str, out: &mut Vec<u8>) {
    let mut plain = 0;
    for (at, control) in json.char_indices().filter(|(_, character)| character.is_control()) {
        out.extend_from_slice(&json.as_bytes()[plain..at]);
        out.extend_from_slice(format!("\\u{:04x}", control as u32).as_bytes());
        plain = at + control.len_utf8();
    }
    out.extend_from_slice(&json.as_bytes()[plain..]);
}

fn data(bytes: Option<&[u8]>, out: &mut Vec<u8>) {
    let Some(bytes) = bytes else {
        out.extend_from_slice(b"null");
        return;
    };
    if let Ok(text) = str::from_utf8(bytes) {
        string(text, out);
        return;
    }
    out.extend_from_slice(br#"{"base64":""#);
    let start = out.len();
    out.resize(start + bytes.len().div_ceil(3) * 4, 0);
    STANDARD.encode_slice(bytes, &mut out[start..]).expect("room was made for it");
    out.extend_from_slice(br#""}"#);
}

/// Escapes more than JSON requires: DEL and the C1 controls too, which a terminal would obey.
fn string(text: &str, out: &mut Vec<u8>) {
    const HEX: &[u8; 16] = b"0123456789abcdef";

    out.push(b'"');
    let mut plain = 0;
    for (at, character) in text.char_indices() {
        let escape: &[u8] = match character {
            '"' => br#"\""#,
            '\\' => br"\\",
            '\n' => br"\n",
            '\r' => br"\r",
            '\t' => br"\t",
            _ if character.is_control() => {
                let code = character as usize;
                &[b'\\', b'u', b'0', b'0', HEX[code >> 4], HEX[code & 15]]
            }
            _ => continue,
        };
        out.extend_from_slice(&text.as_bytes()[plain..at]);
        out.extend_from_slice(escape);
        plain = at + character.len_utf8();
    }
    out.extend_from_slice(&text.as_bytes()[plain..]);
    out.push(b'"');
}
