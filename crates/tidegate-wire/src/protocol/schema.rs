//! The notation that the generated files are written in.

use std::fmt::{self, Debug};

pub(super) use bytes::Bytes;

pub(super) use super::api::{Api, Request, Response};
pub(super) use super::embedded::Embedded;
pub(super) use super::reader::{self, Decode, Reader};
pub(super) use super::uuid::Uuid;
pub(super) use super::writer::{self, Encode, Writer};

/// What a schema says about a field, beyond its type and default.
pub(super) struct Field {
    pub(super) name: &'static str,
    /// The first version that has it.
    pub(super) since: i16,
    /// The last version that has it.
    pub(super) until: i16,
    /// The first version in which an `Option` may be `None`.
    pub(super) null_since: i16,
    /// The last version in which an `Option` may be `None`.
    pub(super) null_until: i16,
    /// Whether its length is compact in the message's flexible versions.
    pub(super) flexible: bool,
    /// Whether `Debug` hides it.
    pub(super) secret: bool,
}

impl Field {
    /// Stands in for a field at the top level.
    pub(super) const MESSAGE: Self = Self::named("");

    pub(super) const fn named(name: &'static str) -> Self {
        Self {
            name,
            since: 0,
            until: i16::MAX,
            null_since: 0,
            null_until: i16::MAX,
            flexible: true,
            secret: false,
        }
    }

    pub(super) fn is_in(&self, version: i16) -> bool {
        self.since <= version && version <= self.until
    }

    pub(super) fn is_nullable_in(&self, version: i16) -> bool {
        self.null_since <= version && version <= self.null_until
    }
}

pub(super) fn debug(
    f: &mut fmt::Formatter<'_>,
    name: &str,
    fields: &[(&Field, &dyn Debug)],
) -> fmt::Result {
    let hidden = format_args!("<secret>");
    let mut out = f.debug_struct(name);
    for &(field, value) in fields {
        out.field(field.name, if field.secret { &hidden } else { value });
    }
    out.finish()
}

/// Declares structs, each with the directions it travels in.
///
/// A field is `name: Type [property: value, ...] = default;`, where the properties are those of
/// [`Field`], and both they and the default may be left out. Tagged fields follow in a block of
/// their own, in ascending order.
macro_rules! structs {
    ($(
        $name:ident: $($direction:ident)+ {
            $($field:ident: $type:ty $([$($property:tt)*])? $(= $default:expr)?;)*
        } $(+ {
            $($tag:literal => $tagged:ident: $tagged_type:ty
                $([$($tagged_property:tt)*])? $(= $tagged_default:expr)?;)*
        })?
    )*) => {$(
        structs!(@struct $name
            $($field: $type [$($($property)*)?] [$($default)?])*
            $($($tagged: $tagged_type [$($($tagged_property)*)?] [$($tagged_default)?])*)?
        );
        structs!(@each [$($direction)+] $name
            [$($field [$($($property)*)?])*]
            [$($($tag $tagged [$($($tagged_property)*)?])*)?]
        );
    )*};

    (@struct $name:ident $($field:ident: $type:ty [$($property:tt)*] [$($default:expr)?])*) => {
        #[derive(Clone, PartialEq)]
        pub struct $name {
            $(pub $field: $type,)*
        }

        impl Default for $name {
            fn default() -> Self {
                Self { $($field: structs!(@default $($default)?),)* }
            }
        }

        impl std::fmt::Debug for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                debug(f, stringify!($name), &[
                    $((structs!(@field $field [$($property)*]), &self.$field),)*
                ])
            }
        }
    };

    (@each [$($direction:ident)+] $name:ident $fields:tt $tagged:tt) => {
        $(structs!(@$direction $name $fields $tagged);)+
    };

    (@Encode $name:ident
        [$($field:ident $properties:tt)*] [$($tag:literal $tagged:ident $tagged_properties:tt)*]
    ) => {
        impl Encode for $name {
            fn encode(&self, writer: &mut Writer, _: &Field) -> writer::Result {
                $(writer.field(structs!(@field $field $properties), &self.$field)?;)*
                writer.tagged_fields(&[$((
                    $tag,
                    structs!(@field $tagged $tagged_properties),
                    (self.$tagged != Self::default().$tagged).then_some(&self.$tagged),
                ),)*])
            }
        }
    };

    (@Decode $name:ident
        [$($field:ident $properties:tt)*] [$($tag:literal $tagged:ident $tagged_properties:tt)*]
    ) => {
        impl Decode for $name {
            fn decode(reader: &mut Reader<'_>, _: &Field) -> reader::Result<Self> {
                let mut this = Self::default();
                $(reader.field(structs!(@field $field $properties), &mut this.$field)?;)*
                reader.tagged_fields(&mut |tag, reader| match (tag, reader) {
                    $(($tag, reader) => {
                        reader.field(structs!(@field $tagged $tagged_properties), &mut this.$tagged)
                    })*
                    _ => Ok(()),
                })?;
                Ok(this)
            }
        }
    };

    (@field $field:ident [$($property:ident: $value:expr),*]) => {
        &const { Field { $($property: $value,)* ..Field::named(stringify!($field)) } }
    };
    (@default) => { Default::default() };
    (@default $default:expr) => { $default };
}

/// Pairs a request with its response.
macro_rules! api {
    (
        $name:ident = $key:literal, $request:ident => $response:ident,
        versions $min:literal..=$max:literal, flexible from $flexible:expr
        $(, throttled by $throttle:ident)?
    ) => {
        impl Request for $request {
            const API: Api = Api {
                key: $key,
                name: stringify!($name),
                min_version: $min,
                max_version: $max,
                flexible_from: $flexible,
            };
            type Response = $response;
        }

        impl Response for $response {
            $(fn throttle_time_ms(&self) -> i32 {
                self.$throttle
            })?
        }
    };
}

/// Marks a struct as a message that carries its own version.
macro_rules! embedded {
    ($name:ident, versions 0..=$max:literal) => {
        impl Embedded for $name {
            const NAME: &'static str = stringify!($name);
            const MAX_VERSION: i16 = $max;
        }
    };
}

pub(super) use {api, embedded, structs};
