/// Declares a struct of settings, their defaults and their setters, so that each setting is written once.
///
/// ```text
/// settings! {
///     pub(crate) struct FetchSettings {
///         low_watermark: usize = 4 << 20,        // a field with no setter of its own
///     }
///
///     macro fetch_setters(self.settings.fetch) { // where a builder keeps the struct
///         /// The setter's documentation.
///         budget: usize = 64 << 20,              // a field, and a setter of that name and type
///         rack: Option<String> = None            // a field, and a setter that converts
///             => |rack: impl Into<String>| Some(rack.into()),
///     } and {
///         pub fn watermarks(..) -> Self { .. }   // setters that fit neither form, if any
///     }
/// }
/// ```
///
/// Each builder calls `fetch_setters!()` in its `impl`, and imports the types that the setters name.
macro_rules! settings {
    (
        $(#[$attribute:meta])*
        $visibility:vis struct $name:ident {
            $($(#[$field_doc:meta])* $field:ident: $field_type:ty = $field_default:expr,)*
        }

        $(
            macro $setters:ident $path:tt {
                $(
                    $(#[$doc:meta])*
                    $setting:ident: $type:ty = $default:expr
                    $(=> |$argument:ident: $argument_type:ty| $value:expr)?,
                )*
            } $(and { $($method:tt)* })?
        )*
    ) => {
        $(#[$attribute])*
        $visibility struct $name {
            $($(#[$field_doc])* pub(crate) $field: $field_type,)*
            $($(pub(crate) $setting: $type,)*)*
        }

        impl $name {
            /// Not the `Default` trait, which would let users make a `Config` with no brokers.
            pub(crate) fn default() -> Self {
                Self { $($field: $field_default,)* $($($setting: $default,)*)* }
            }
        }

        $(
            macro_rules! $setters {
                () => {
                    $(
                        $crate::config::setter! {
                            $(#[$doc])*
                            $path $setting: $type $(=> |$argument: $argument_type| $value)?
                        }
                    )*
                    $($($method)*)?
                };
            }
            // Not every struct's setters are used outside its own file.
            #[allow(unused_imports)]
            pub(crate) use $setters;
        )*
    };
}

/// One setter of [`settings!`].
macro_rules! setter {
    ($(#[$doc:meta])* ($($path:tt)*) $setting:ident: $type:ty) => {
        $crate::config::setter! {
            $(#[$doc])* ($($path)*) $setting: $type => |$setting: $type| $setting
        }
    };
    (
        $(#[$doc:meta])* ($self:ident $(.$field:ident)*) $setting:ident: $type:ty
        => |$argument:ident: $argument_type:ty| $value:expr
    ) => {
        $(#[$doc])*
        pub fn $setting(mut $self, $argument: $argument_type) -> Self {
            $self$(.$field)*.$setting = $value;
            $self
        }
    };
}

pub(crate) use setter;
pub(super) use settings;
