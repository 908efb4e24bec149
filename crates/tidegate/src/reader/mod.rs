//! Reading without a group.
