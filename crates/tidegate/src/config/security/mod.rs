//! Encryption and logins.
