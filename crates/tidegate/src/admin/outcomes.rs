//! One result for each item of a call.

use std::borrow::Borrow;
use std::{slice, vec};

use crate::error::{Error, ErrorKind, Result};

/// A result for each item of a call, under the item's key and in the order given.
///
/// Items succeed and fail independently. One that was given twice has a single result, which is an
/// error if the two asked for different things.
///
/// ```no_run
/// # async fn run(admin: tidegate::admin::Admin) {
/// for (topic, result) in admin.describe_topics(["orders", "refunds"]).await {
///     match result {
///         Ok(found) => println!("{topic} has {} partitions", found.partitions().len()),
///         Err(error) => eprintln!("{error}"),
///     }
/// }
/// # }
/// ```
#[derive(Clone, Debug)]
#[must_use = "any item may have failed"]
pub struct Outcomes<K, V>(pub(super) Vec<(K, Result<V>)>);

impl<K, V> Outcomes<K, V> {
    /// Every key and value.
    ///
    /// # Errors
    ///
    /// The error of the first item that failed. The others may well have taken effect.
    pub fn all(self) -> Result<Vec<(K, V)>> {
        self.into_iter().map(|(key, result)| Ok((key, result?))).collect()
    }

    /// The value of a call that had exactly one item.
    ///
    /// # Errors
    ///
    /// That item's error, or [`ErrorKind::InvalidInput`] if there were more or fewer.
    pub fn single(self) -> Result<V> {
        match <[_; 1]>::try_from(self.0) {
            Ok([(_, result)]) => result,
            Err(results) => Err(Error::new(
                ErrorKind::InvalidInput,
                format!("expected a single result, but the call had {} items", results.len()),
            )),
        }
    }

    /// Searches for one item's result.
    pub fn get<Q: PartialEq + ?Sized>(&self, key: &Q) -> Option<&Result<V>>
    where
        K: Borrow<Q>,
    {
        self.iter().find(|(candidate, _)| candidate.borrow() == key).map(|(_, result)| result)
    }

    /// Each key and its result.
    pub fn iter(&self) -> slice::Iter<'_, (K, Result<V>)> {
        self.0.iter()
    }

    /// The number of results.
    pub fn len(&self) -> usize {
        self.0.len()
    }

    /// Whether the call had no items.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(super) fn map<T>(self, mut convert: impl FnMut(&K, V) -> T) -> Outcomes<K, T> {
        let results = self.into_iter().map(|(key, result)| {
            let result = result.map(|value| convert(&key, value));
            (key, result)
        });
        Outcomes(results.collect())
    }
}

impl<K, V> IntoIterator for Outcomes<K, V> {
    type Item = (K, Result<V>);
    type IntoIter = vec::IntoIter<Self::Item>;

    fn into_iter(self) -> Self::IntoIter {
        self.0.into_iter()
    }
}

impl<'a, K, V> IntoIterator for &'a Outcomes<K, V> {
    type Item = &'a (K, Result<V>);
    type IntoIter = slice::Iter<'a, (K, Result<V>)>;

    fn into_iter(self) -> Self::IntoIter {
        self.iter()
    }
}
