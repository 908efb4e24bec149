//! The bytes of a key, a value or a header's value.

use std::borrow::Cow;
use std::fmt;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde::Deserialize;
use serde::de::{self, Deserializer, IgnoredAny, MapAccess, Visitor};
use tidegate::Field;

#[derive(Deserialize)]
pub(super) struct BorrowedStr<'a>(#[serde(borrow)] pub(super) Cow<'a, str>);

/// Bytes, written as a string or as `{"base64": string}`.
#[derive(Debug)]
pub(super) struct Data<'a>(Field<'a>);

impl<'a> From<Data<'a>> for Field<'a> {
    fn from(data: Data<'a>) -> Self {
        data.0
    }
}

impl<'de: 'a, 'a> Deserialize<'de> for Data<'a> {
    fn deserialize<D: Deserializer<'de>>(json: D) -> Result<Self, D::Error> {
        json.deserialize_any(DataVisitor)
    }
}

struct DataVisitor;

impl<'a> Visitor<'a> for DataVisitor {
    type Value = Data<'a>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(r#"a string, {"base64":"..."} or null"#)
    }

    fn visit_borrowed_str<E>(self, text: &'a str) -> Result<Data<'a>, E> {
        Ok(Data(text.into()))
    }

    fn visit_str<E>(self, text: &str) -> Result<Data<'a>, E> {
        Ok(Data(text.to_owned().into()))
    }

    fn visit_map<M: MapAccess<'a>>(self, mut map: M) -> Result<Data<'a>, M::Error> {
        let wrong = || de::Error::invalid_type(de::Unexpected::Other("another object"), &self);
        map.next_key()?.filter(|BorrowedStr(name)| name == "base64").ok_or_else(wrong)?;
        let BorrowedStr(encoded) = map.next_value()?;
        if map.next_key::<IgnoredAny>()?.is_some() {
            return Err(wrong());
        }
        let decoded = STANDARD.decode(&*encoded);
        let bytes = decoded.map_err(|error| de::Error::custom(format!("bad base64: {error}")))?;
        Ok(Data(bytes.into()))
    }
}
