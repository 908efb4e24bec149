//! A queue whose last item is held in place.

use std::collections::VecDeque;
use std::ops::{Index, IndexMut};

/// Every record goes to its partition's last batch. Among thousands of partitions, following a pointer to that
/// batch would be a miss in the processor's cache each time.
#[derive(Debug)]
pub(super) struct Deque<T> {
    /// Empty unless there is a last.
    earlier: VecDeque<T>,
    last: Option<T>,
}

impl<T> Deque<T> {
    pub(super) fn new() -> Self {
        Self { earlier: VecDeque::new(), last: None }
    }

    pub(super) fn len(&self) -> usize {
        self.earlier.len() + usize::from(self.last.is_some())
    }

    pub(super) fn is_empty(&self) -> bool {
        self.last.is_none()
    }

    pub(super) fn front(&self) -> Option<&T> {
        self.get(0)
    }

    pub(super) fn back(&self) -> Option<&T> {
        self.last.as_ref()
    }

    #[inline]
    pub(super) fn back_mut(&mut self) -> Option<&mut T> {
        self.last.as_mut()
    }

    pub(super) fn get(&self, at: usize) -> Option<&T> {
        if at == self.earlier.len() { self.last.as_ref() } else { self.earlier.get(at) }
    }

    pub(super) fn get_mut(&mut self, at: usize) -> Option<&mut T> {
        if at == self.earlier.len() { self.last.as_mut() } else { self.earlier.get_mut(at) }
    }

    pub(super) fn position(&self, test: impl FnMut(&T) -> bool) -> Option<usize> {
        self.iter().position(test)
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = &T> {
        self.earlier.iter().chain(&self.last)
    }

    pub(super) fn iter_mut(&mut self) -> impl Iterator<Item = &mut T> {
        self.earlier.iter_mut().chain(&mut self.last)
    }

    pub(super) fn push_back(&mut self, item: T) {
        self.earlier.extend(self.last.replace(item));
    }

    pub(super) fn insert(&mut self, at: usize, item: T) {
        if at == self.len() { self.push_back(item) } else { self.earlier.insert(at, item) }
    }

    pub(super) fn remove(&mut self, at: usize) -> Option<T> {
        // The slots of a backlog that has gone are not charged for.
        if self.earlier.capacity() > 4 * (self.earlier.len() + 1) {
            self.earlier.shrink_to(2 * self.earlier.len());
        }
        if at == self.earlier.len() {
            std::mem::replace(&mut self.last, self.earlier.pop_back())
        } else {
            self.earlier.remove(at)
        }
    }
}

impl<T> Index<usize> for Deque<T> {
    type Output = T;

    fn index(&self, at: usize) -> &T {
        self.get(at).expect("the index is within the queue")
    }
}

impl<T> IndexMut<usize> for Deque<T> {
    fn index_mut(&mut self, at: usize) -> &mut T {
        self.get_mut(at).expect("the index is within the queue")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_behaves_as_the_standard_one_does() {
        let mut rng = fastrand::Rng::with_seed(1);
        let (mut ours, mut standard) = (Deque::new(), VecDeque::new());
        for item in 0..2000 {
            let at = rng.usize(..=standard.len());
            if rng.usize(..4) < standard.len() {
                assert_eq!(ours.remove(at), standard.remove(at));
            } else {
                ours.insert(at, item);
                standard.insert(at, item);
            }
            assert!(ours.iter().eq(&standard));
            assert_eq!((ours.get(at), ours.back()), (standard.get(at), standard.back()));
            assert_eq!((ours.len(), ours.is_empty()), (standard.len(), standard.is_empty()));
        }
    }
}
