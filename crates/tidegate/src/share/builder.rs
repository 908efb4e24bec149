use std::sync::Arc;
use std::time::Duration;

use tracing::Instrument;

use super::ShareConsumer;
use super::driver::Driver;
use super::read_ahead::ReadAhead;
use super::received::Received;
use super::requests::check_support;
use super::shared::Shared;
use crate::client::{Client, Context, Role};
use crate::cluster::Target;
use crate::config::{self, ShareSettings};
use crate::error::Result;
use crate::group::{Subscription, Topics};
use crate::log;
use crate::time::Timer;

impl Client {
    /// Begins to build a [`ShareConsumer`], which takes records of `topics` as a member of the
    /// share group `group`. It needs Kafka 4.2 or later.
    ///
    /// Where a new group starts, and whether it reads aborted records, are configs of the group.
    pub fn share_consumer(&self, group: &str, topics: impl Into<Topics>) -> ShareConsumerBuilder {
        ShareConsumerBuilder {
            context: self.context.clone(),
            topics: topics.into(),
            settings: ShareSettings::new(group, self.context.config()),
        }
    }
}

/// The settings of a [`ShareConsumer`], from [`Client::share_consumer`].
#[derive(Clone, Debug)]
#[must_use]
pub struct ShareConsumerBuilder {
    context: Context,
    topics: Topics,
    settings: ShareSettings,
}

impl ShareConsumerBuilder {
    config::share_setters!();

    /// Checks the settings and the topics, and begins to join the group in the background.
    ///
    /// # Errors
    ///
    /// Fails on an invalid setting or pattern, if a named topic does not exist, and with
    /// [`Unsupported`](crate::ErrorKind::Unsupported) if the brokers are too old.
    ///
    /// # Cancel safety
    ///
    /// Cancelling leaves nothing running, and the group does not hear of this member.
    pub async fn build(self) -> Result<ShareConsumer> {
        let Self { context, topics, settings } = self;
        settings.check()?;
        let subscription = Subscription::open(context.cluster(), topics).await?;
        // If this connection has just been lost, the first session finds out instead.
        if let Ok(connection) = context.cluster().connection(&Target::Any).await {
            check_support(&connection)?;
        }
        let shutdown_guard = context.shutdown_guard(Role::Input)?;
        let group = &settings.group;
        let span = tracing::debug_span!(target: log::SHARE, parent: None, "share_consumer", %group);
        let shared = Arc::new(Shared::new(&context, settings));
        context.stats().register(&shared);
        let driver = Driver::new(Arc::clone(&shared), subscription);
        context.spawn(driver.run(shutdown_guard).instrument(span));
        Ok(ShareConsumer {
            shared,
            received: Received::default(),
            read_ahead: ReadAhead::new(),
            timer: Timer::new(),
        })
    }
}
