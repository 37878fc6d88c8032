//! Keeps the model's states small and its steps quick. There are many states, but few distinct Jobs and records.

use std::{
    collections::HashMap,
    fmt,
    hash::{Hash, Hasher},
    ops::Deref,
    sync::Mutex,
};

/// A value that is stored once, and compared by its address.
pub(super) struct Interned<T: 'static>(&'static T);

impl<T> Clone for Interned<T> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<T> Copy for Interned<T> {}

impl<T> PartialEq for Interned<T> {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self.0, other.0)
    }
}

impl<T> Eq for Interned<T> {}

impl<T> Hash for Interned<T> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        std::ptr::hash(self.0, state);
    }
}

impl<T: fmt::Debug> fmt::Debug for Interned<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl<T> Deref for Interned<T> {
    type Target = T;

    fn deref(&self) -> &T {
        self.0
    }
}

/// Remembers the results of a pure function.
pub(super) struct Memo<K, V>(Mutex<HashMap<K, V>>);

impl<K, V> Default for Memo<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<K: Eq + Hash, V: Copy> Memo<K, V> {
    pub(super) fn get(&self, key: K, compute: impl FnOnce(&K) -> V) -> V {
        let known = self.0.lock().unwrap().get(&key).copied();
        known.unwrap_or_else(|| {
            let value = compute(&key);
            *self.0.lock().unwrap().entry(key).or_insert(value)
        })
    }
}

impl<T: Clone + Eq + Hash> Memo<T, Interned<T>> {
    pub(super) fn intern(&self, value: T) -> Interned<T> {
        self.get(value, |value| Interned(Box::leak(Box::new(value.clone()))))
    }
}
