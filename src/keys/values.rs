//! Partial settings: the values that one place gives, such as the flags or a section of a file.

use std::any::Any;
use std::collections::BTreeMap;
use std::sync::Arc;

use super::key::{Key, Spec, Value};

#[derive(Clone, Default, PartialEq)]
pub struct Values(BTreeMap<&'static str, Entry>);

#[derive(Clone)]
struct Entry {
    spec: &'static Spec,
    /// Empty after the word `none`.
    items: Vec<Arc<dyn Value>>,
}

impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        self.items.len() == other.items.len()
            && self.items.iter().zip(&other.items).all(|(ours, theirs)| (**ours).equals(&**theirs))
    }
}

impl Values {
    /// Adds to the key's values. With no item, it only records that the key was given.
    pub fn add(&mut self, spec: &'static Spec, item: Option<Arc<dyn Value>>) {
        self.0.entry(spec.name).or_insert(Entry { spec, items: Vec::new() }).items.extend(item);
    }

    /// Lets the more particular settings take the place of these, and of their rivals.
    pub fn cover(&mut self, particular: &Self) {
        self.0.retain(|_, entry| {
            entry.spec.rival.is_none_or(|name| !particular.0.contains_key(name))
        });
        self.0.extend(particular.0.clone());
    }

    pub fn only(&self, is_kept: impl Fn(&Spec) -> bool) -> Self {
        let mut kept = self.clone();
        kept.0.retain(|_, entry| is_kept(entry.spec));
        kept
    }

    /// The keys that were given.
    pub fn specs(&self) -> impl Iterator<Item = &'static Spec> {
        self.0.values().map(|entry| entry.spec)
    }

    /// Whether the key was given something other than `none`.
    pub fn has(&self, spec: &Spec) -> bool {
        self.0.get(spec.name).is_some_and(|entry| !entry.items.is_empty())
    }

    pub fn all<T: Any + Clone>(&self, key: &Key<T>) -> Vec<T> {
        let items = self.0.get(key.spec.name).into_iter().flat_map(|entry| &entry.items);
        let typed = items.map(|item| (&**item as &dyn Any).downcast_ref::<T>());
        typed.map(|item| item.expect("no two keys have one name").clone()).collect()
    }

    pub fn given<T: Any + Clone>(&self, key: &Key<T>) -> Option<T> {
        self.all(key).pop()
    }

    /// The key's value or its default. For a key with no default, use [`Self::given`].
    pub fn get<T: Any + Clone>(&self, key: &Key<T>) -> T {
        self.given(key).or_else(|| key.default_value()).expect("the key has a default")
    }
}
