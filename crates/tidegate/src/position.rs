//! Places in a partition.
