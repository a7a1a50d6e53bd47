//! Each rank's figures, in rows that keep the order in which they were first seen.

use std::borrow::Cow;
use std::hash::Hash;
use std::sync::Arc;

use foldhash::HashMap;
use pmuon::Status;
use serde::{Deserialize, Deserializer};

use crate::stat::Amount;

pub struct Sheet<K, V = (u32, Figure)> {
    places: HashMap<K, usize>,
    rows: Vec<Vec<V>>,
}

impl<K, V> Default for Sheet<K, V> {
    fn default() -> Self {
        Self { places: HashMap::default(), rows: Vec::new() }
    }
}

impl<K: Eq + Hash, V> Sheet<K, V> {
    /// The row's number. It is made if it is new.
    pub fn place(&mut self, key: K) -> usize {
        let place = *self.places.entry(key).or_insert(self.rows.len());
        self.rows.resize_with(self.places.len(), Vec::new);
        place
    }

    pub fn row(&mut self, key: K) -> &mut Vec<V> {
        let place = self.place(key);
        &mut self.rows[place]
    }

    pub fn row_at(&mut self, place: usize) -> &mut Vec<V> {
        &mut self.rows[place]
    }

    pub fn into_keys(self) -> impl Iterator<Item = K> {
        let mut keys = Vec::from_iter(self.places);
        keys.sort_unstable_by_key(|&(_, place)| place);
        keys.into_iter().map(|(key, _)| key)
    }

    pub fn into_rows(mut self) -> Vec<(K, Vec<V>)> {
        let rows = std::mem::take(&mut self.rows);
        self.into_keys().zip(rows).collect()
    }
}

impl<K: Eq + Hash> Sheet<K> {
    /// Ranks come in order, and a rank's second figure adds to its first.
    pub fn add(&mut self, key: K, rank: u32, figure: Figure) {
        let row = self.row(key);
        match row.last_mut().filter(|(last, _)| *last == rank) {
            Some((_, so_far)) => so_far.add(figure),
            None => row.push((rank, figure)),
        }
    }
}

/// One rank's value, or why it has none.
#[derive(Clone, Default)]
pub struct Figure {
    pub amount: Option<Amount>,
    /// `None` if the rank's file does not have the row.
    pub status: Option<Status>,
    pub reason: Option<Arc<str>>,
}

impl Figure {
    pub fn exact(whole: u64) -> Self {
        Self { amount: Some(Amount::Whole(whole)), status: Some(Status::Exact), reason: None }
    }

    pub fn estimated(amount: Amount) -> Self {
        Self { amount: Some(amount), status: Some(Status::Estimated), reason: None }
    }

    pub fn absent(reason: &str) -> Self {
        Self { reason: Some(reason.into()), ..Self::default() }
    }

    /// As a file has it.
    pub fn stored(value: Option<Value>, status: Stored, reason: Option<Arc<str>>) -> Self {
        let amount = value.map(|value| value.0).filter(|_| status.0.is_none_or(Status::has_value));
        // A later release may have more.
        let unknown = if amount.is_some() { Status::Estimated } else { Status::Unsupported };
        Self {
            amount,
            status: Some(status.0.unwrap_or(unknown)),
            reason: reason.filter(|_| amount.is_none()),
        }
    }

    /// What a rank has of a part that it spent nothing in, if this is its whole.
    pub fn nothing_of(&self) -> Self {
        if self.amount.is_some() { Self::exact(0) } else { self.clone() }
    }

    /// If either is missing, so is the sum.
    pub fn add(&mut self, other: Self) {
        match (self.amount, other.amount) {
            (Some(own), Some(more)) => {
                (self.amount, self.status) = (Some(own.plus(more)), self.status.max(other.status))
            }
            (Some(_), None) => *self = other,
            (None, _) => {}
        }
    }
}

/// Text in a file. Serde borrows no bare `Cow` that is within an `Option`.
#[derive(Clone, Default, PartialEq, Eq, Hash, Deserialize)]
pub struct Text<'a>(#[serde(borrow)] pub Cow<'a, str>);

/// A number in a file.
#[derive(Clone, Copy, Deserialize)]
#[serde(from = "serde_json::Number")]
pub struct Value(Amount);

impl From<serde_json::Number> for Value {
    fn from(number: serde_json::Number) -> Self {
        Self(number.as_u64().map_or_else(|| Amount::Real(number.as_f64().unwrap_or(f64::NAN)), Amount::Whole))
    }
}

/// A status in a file, if this release knows it.
#[derive(Clone, Copy, Default)]
pub struct Stored(pub Option<Status>);

impl<'de> Deserialize<'de> for Stored {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let Text(name) = Text::deserialize(deserializer)?;
        let all =
            [Status::Exact, Status::Estimated, Status::NotScheduled, Status::Unsupported, Status::Denied];
        Ok(Self(all.into_iter().find(|status| status.name().eq_ignore_ascii_case(name.trim()))))
    }
}
