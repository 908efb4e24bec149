//! A client for code that is not async.

use std::sync::Arc;

use super::{Client, Context};
use crate::config::{Config, Threads};
use crate::error::Result;
use crate::runtime::{Executor, block_on};

impl Client {
    /// Like [`connect`](Self::connect), for code that has no runtime. The client runs on one thread of its own,
    /// unless [`Config::io_threads`] or [`Config::runtime`] says otherwise.
    ///
    /// ```no_run
    /// # fn main() -> tidegate::Result<()> {
    /// use tidegate::{Client, Record};
    ///
    /// let client = Client::blocking_connect("localhost:9092")?;
    /// let producer = client.producer().blocking_build()?;
    /// producer.blocking_send(Record::to("greetings").value("hello"))?;
    /// client.blocking_close()
    /// # }
    /// ```
    ///
    /// # Errors
    ///
    /// As for [`connect`](Self::connect). Like every blocking call, it fails with
    /// [`InvalidInput`](crate::ErrorKind::InvalidInput) in async code on tokio. Within `spawn_blocking` it works.
    pub fn blocking_connect(config: impl Into<Config>) -> Result<Self> {
        let mut config = config.into();
        if matches!(config.threads, Threads::Callers) {
            config.threads = Threads::Own(1);
        }
        block_on("connect", None, async {
            config.check()?;
            let executor = Arc::new(Executor::for_blocking_callers(&config)?);
            let context = executor.run(Context::connect(config, Arc::clone(&executor))).await??;
            Ok(Self { context })
        })
    }

    /// Like [`close`](Self::close), for code that is not async.
    ///
    /// # Errors
    ///
    /// As for [`close`](Self::close), and in async code.
    pub fn blocking_close(&self) -> Result<()> {
        block_on("close", None, self.close())
    }
}
