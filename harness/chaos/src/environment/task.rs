//! A worker as a task beside the testkit.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::Result;
use harness::{Fault, Injected, Proxy};
use tidegate::Config;
use tidegate::security::Sasl;
use tidegate_testkit::Cluster;
use tokio::sync::watch;
use tokio::task::JoinHandle;

use super::{PASSWORD, Process, USER, login};
use crate::history::Journal;
use crate::work::{self, Job, Order};

/// The client's own tasks cannot be stopped from outside. So a frozen worker is one whose traffic
/// is held, and a killed one has lost its work, its journal and its network.
pub(super) struct Task {
    work: JoinHandle<()>,
    orders: watch::Sender<Order>,
    proxy: Proxy,
    dead: Arc<AtomicBool>,
    holds: Vec<Injected>,
}

impl Task {
    /// `journal` must record nothing once `dead` is set.
    pub(super) fn spawn(
        job: Job,
        cluster: &Cluster,
        journal: Journal,
        dead: Arc<AtomicBool>,
    ) -> Self {
        let (config, dialer) = (Config::new(cluster.bootstrap()), cluster.dialer());
        let (config, proxy) = match job.plan.logs_in(job.role) {
            true => (config.sasl(Sasl::plain(USER, PASSWORD)), Proxy::over(login::gate(dialer))),
            false => (config, Proxy::over(dialer)),
        };
        let (orders, order) = watch::channel(Order::Work);
        let work = tokio::spawn(work::run(job, config.dialer(proxy.dialer()), journal, order));
        Self { work, orders, proxy, dead, holds: Vec::new() }
    }
}

impl Process for Task {
    fn proxy(&self) -> &Proxy {
        &self.proxy
    }

    fn freeze(&mut self) -> Result<()> {
        let holds = [Fault::hold_request(), Fault::hold_reply()];
        self.holds.extend(holds.map(|hold| self.proxy.inject(hold)));
        Ok(())
    }

    fn thaw(&mut self) -> Result<()> {
        for hold in self.holds.drain(..) {
            hold.release();
        }
        Ok(())
    }

    fn go_idle(&mut self) -> Result<()> {
        self.orders.send_replace(Order::Idle);
        Ok(())
    }

    async fn stop(mut self) -> Result<()> {
        self.orders.send_replace(Order::Stop);
        Ok((&mut self.work).await?)
    }
}

impl Drop for Task {
    fn drop(&mut self) {
        self.dead.store(true, Ordering::Relaxed);
        self.work.abort();
        self.proxy.inject(Fault::refuse_connections());
        self.proxy.inject(Fault::cut_request());
        self.proxy.cut_all();
    }
}
