//! TLS, logins and ACLs on one broker that has a listener for each case.

mod access;
mod auth;
mod defaults;
mod files;
mod fixture;
mod hello;
mod home_made;
mod logins;
mod oidc;
mod pki;
mod refusals;
mod stores;
mod tls;
mod workshop;
