//! Debug logs that are written once the machine's lock is released.
//!
//! The fields are evaluated then too, so they can name only owned locals.

/// Takes the effects, and then what `tracing::debug!` does.
macro_rules! debug_later {
    ($effects:expr, $($fields:tt)+) => {
        $effects.defer(move || tracing::debug!(target: $crate::log::FETCH, $($fields)+))
    };
}

/// Like [`debug_later`], with the topic and partition of a `PartitionState` as the first fields.
macro_rules! debug_partition {
    ($effects:expr, $state:expr, $($fields:tt)+) => {{
        let name = $state.partition.clone();
        $crate::fetch::machine::logging::debug_later!(
            $effects,
            topic = name.topic(),
            partition = name.partition(),
            $($fields)+
        );
    }};
}

pub(super) use {debug_later, debug_partition};
