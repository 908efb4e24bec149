//! The headers of a line, in our form or kcat's.

use std::borrow::Cow;
use std::fmt;

use serde::Deserialize;
use serde::de::value::MapAccessDeserializer;
use serde::de::{self, Deserializer, MapAccess, SeqAccess, Visitor};

use super::data::Data;

#[derive(Debug, Deserialize)]
pub(super) struct Header<'a> {
    #[serde(borrow)]
    pub(super) name: Cow<'a, str>,
    // It may be null, but not absent.
    #[serde(borrow, deserialize_with = "Option::deserialize")]
    pub(super) value: Option<Data<'a>>,
}

/// A list of headers, or as kcat prints them, of each name and then its value.
#[derive(Default)]
pub(super) struct Headers<'a>(pub(super) Vec<Header<'a>>);

impl<'a> Deserialize<'a> for Headers<'a> {
    fn deserialize<D: Deserializer<'a>>(json: D) -> Result<Self, D::Error> {
        json.deserialize_seq(Self::default())
    }
}

impl<'a> Visitor<'a> for Headers<'a> {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a list of headers")
    }

    fn visit_seq<S: SeqAccess<'a>>(mut self, mut list: S) -> Result<Self, S::Error> {
        while let Some(item) = list.next_element()? {
            self.0.push(match item {
                HeaderItem::Whole(header) => header,
                HeaderItem::Name(name) => {
                    let value = list.next_element()?;
                    Header {
                        name,
                        value: value.ok_or_else(|| {
                            de::Error::invalid_type(
                                de::Unexpected::Other("a name with no value after it"),
                                &HeaderItemVisitor,
                            )
                        })?,
                    }
                }
            });
        }
        Ok(self)
    }
}

enum HeaderItem<'a> {
    Whole(Header<'a>),
    Name(Cow<'a, str>),
}

impl<'a> Deserialize<'a> for HeaderItem<'a> {
    fn deserialize<D: Deserializer<'a>>(json: D) -> Result<Self, D::Error> {
        json.deserialize_any(HeaderItemVisitor)
    }
}

struct HeaderItemVisitor;

impl<'a> Visitor<'a> for HeaderItemVisitor {
    type Value = HeaderItem<'a>;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(r#"a header such as {"name":"n","value":"v"}"#)
    }

    fn visit_str<E>(self, name: &str) -> Result<Self::Value, E> {
        Ok(HeaderItem::Name(name.to_owned().into()))
    }

    fn visit_map<M: MapAccess<'a>>(self, map: M) -> Result<Self::Value, M::Error> {
        Header::deserialize(MapAccessDeserializer::new(map)).map(HeaderItem::Whole)
    }
}
