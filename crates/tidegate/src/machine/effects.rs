use std::fmt;
use std::task::Waker;

/// Calls into code that is not the client's, put off until no lock is held.
///
/// A logger may send through the producer that is logging, and a waker may poll its task on the spot. Either would
/// deadlock under a lock. tokio's channels and `Notify` call wakers, so signalling one is such a call too.
#[derive(Default)]
#[must_use = "nobody is woken and nothing is logged until the effects are run"]
pub(crate) struct Effects {
    calls: Vec<Box<dyn FnOnce() + Send + Sync>>,
    wakers: Vec<Waker>,
}

impl Effects {
    /// Takes a waker, an `Option` of one, or `None`.
    #[inline]
    pub(crate) fn wake(&mut self, waker: impl Into<Option<Waker>>) {
        if let Some(waker) = waker.into() {
            self.wakers.push(waker);
        }
    }

    /// Puts off a log line, a signal, or the drop of a value that holds foreign code.
    pub(crate) fn defer(&mut self, call: impl FnOnce() + Send + Sync + 'static) {
        self.calls.push(Box::new(call));
    }

    /// Stores `waker` in `slot`. The one that it replaces is dropped later, since that may drop its task.
    #[inline]
    pub(crate) fn register(&mut self, slot: &mut Option<Waker>, waker: &Waker) {
        if slot.as_ref().is_some_and(|known| known.will_wake(waker)) {
            return;
        }
        if let Some(replaced) = slot.replace(waker.clone()) {
            self.defer(move || drop(replaced));
        }
    }

    pub(crate) fn append(&mut self, mut later: Self) {
        self.calls.append(&mut later.calls);
        self.wakers.append(&mut later.wakers);
    }

    /// The caller must hold no lock. Wakers go last, so that a cause is logged before what follows from it.
    #[inline]
    pub(crate) fn run(self) {
        for call in self.calls {
            call();
        }
        for waker in self.wakers {
            waker.wake();
        }
    }
}

impl fmt::Debug for Effects {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Effects")
            .field("calls", &self.calls.len())
            .field("wakers", &self.wakers.len())
            .finish()
    }
}
