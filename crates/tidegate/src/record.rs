//! Records to be sent.
