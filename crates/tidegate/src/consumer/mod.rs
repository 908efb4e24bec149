//! Reading in a group.
