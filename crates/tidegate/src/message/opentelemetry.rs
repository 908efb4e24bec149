//! Headers as a carrier for OpenTelemetry's propagators.

use opentelemetry::propagation::{Extractor, Injector};

use super::{Message, MessageRef};
use crate::record::Record;

/// It replaces any header of the same name, such as one that was [forwarded](Message::to_record).
impl Injector for Record<'_> {
    fn set(&mut self, key: &str, value: String) {
        self.remove_header(key);
        self.push_header(key.to_owned().into(), value.into());
    }
}

/// It gives the last header of a name, unless that is null or not UTF-8.
impl Extractor for MessageRef<'_> {
    fn get(&self, key: &str) -> Option<&str> {
        text_of(*self, key)
    }

    fn keys(&self) -> Vec<&str> {
        names(*self)
    }
}

/// As for [`MessageRef`].
impl Extractor for Message {
    fn get(&self, key: &str) -> Option<&str> {
        text_of(self.view(), key)
    }

    fn keys(&self) -> Vec<&str> {
        names(self.view())
    }
}

fn text_of<'a>(message: MessageRef<'a>, name: &str) -> Option<&'a str> {
    str::from_utf8(message.headers().get(name)?.value()?).ok()
}

fn names(message: MessageRef<'_>) -> Vec<&str> {
    message.headers().filter_map(|header| str::from_utf8(header.name_bytes()).ok()).collect()
}
