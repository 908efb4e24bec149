//! The targets of the client's logs, one for each area. Users filter by them, so they do not follow the modules.
//!
//! Requests are logged at `TRACE`, and decisions at `DEBUG`. Nothing is logged for each record, and nothing under a
//! lock: see [`Effects`](crate::machine::Effects).

pub(crate) const ADMIN: &str = "tidegate::admin";
pub(crate) const CLIENT: &str = "tidegate::client";
pub(crate) const CONFIG: &str = "tidegate::config";
pub(crate) const CONNECTION: &str = "tidegate::connection";
pub(crate) const CONSUMER: &str = "tidegate::consumer";
pub(crate) const FETCH: &str = "tidegate::fetch";
pub(crate) const GROUP: &str = "tidegate::group";
pub(crate) const METADATA: &str = "tidegate::metadata";
pub(crate) const PRODUCER: &str = "tidegate::producer";
pub(crate) const REQUEST: &str = "tidegate::request";
pub(crate) const SHARE: &str = "tidegate::share";
pub(crate) const TRANSACTION: &str = "tidegate::transaction";
