//! Kafka's small numeric codes and names of states, as types that survive the arrival of new ones.

/// Defines a newtype with a constant for each known code. It displays as that constant's name.
macro_rules! codes {
    ($(#[$doc:meta])* $type:ident { $($(#[$about:meta])* $name:ident = $code:literal,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $type(i8);

        impl $type {
            $($(#[$about])* pub const $name: Self = Self($code);)*

            /// The code with this number, which need not have a constant here.
            pub const fn new(code: i8) -> Self {
                Self(code)
            }

            /// The number on the wire.
            pub const fn get(self) -> i8 {
                self.0
            }
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                match *self {
                    $(Self::$name => f.pad(stringify!($name)),)*
                    Self(code) => f.pad(&format!("code {code}")),
                }
            }
        }

        impl std::fmt::Debug for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                std::fmt::Display::fmt(self, f)
            }
        }
    };
}

/// Defines an enum whose variants are named as brokers spell them, in any letter case.
macro_rules! name_enum {
    ($(#[$doc:meta])* $type:ident { $($(#[$about:meta])* $name:ident,)* }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
        #[non_exhaustive]
        pub enum $type {
            $($(#[$about])* $name,)*
            /// The broker did not say, or used a name that this client does not know.
            Unknown,
        }

        impl $type {
            pub(super) fn parse(name: &str) -> Self {
                let mut known = [$((stringify!($name), Self::$name),)*].into_iter();
                let found = known.find(|(known, _)| known.eq_ignore_ascii_case(name));
                found.map_or(Self::Unknown, |(_, value)| value)
            }
        }

        impl std::fmt::Display for $type {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.pad(&format!("{self:?}"))
            }
        }
    };
}

pub(super) use {codes, name_enum};
