//! Counts of samples and the time that they stand for, and their sums.

use std::cmp::Reverse;
use std::hash::Hash;
use std::iter::Sum;
use std::ops::{AddAssign, Sub};

use hashbrown::HashMap;
use stackglass_model::State;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub samples: u64,
    /// Microseconds, in the order of [`State::ALL`].
    pub weight: [u64; 3],
}

impl Tally {
    /// Microseconds in every state.
    pub fn time(&self) -> u64 {
        self.weight.iter().sum()
    }

    pub fn time_in(&self, state: State) -> u64 {
        self.weight[state as usize]
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.samples += other.samples;
        for (weight, more) in self.weight.iter_mut().zip(other.weight) {
            *weight += more;
        }
    }
}

impl Sub for Tally {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        let weight = std::array::from_fn(|state| self.weight[state] - other.weight[state]);
        Self { samples: self.samples - other.samples, weight }
    }
}

impl Sum for Tally {
    fn sum<I: Iterator<Item = Self>>(tallies: I) -> Self {
        let mut sum = Self::default();
        tallies.for_each(|tally| sum += tally);
        sum
    }
}

/// Adds up the times of each key, longest first.
pub fn ranked<K: Ord + Hash>(times: impl IntoIterator<Item = (K, u64)>) -> Vec<(K, u64)> {
    let mut sums = HashMap::<K, u64>::new();
    for (key, time) in times {
        *sums.entry(key).or_default() += time;
    }
    let mut sums: Vec<_> = sums.into_iter().collect();
    sums.sort_by(|a, b| (Reverse(a.1), &a.0).cmp(&(Reverse(b.1), &b.0)));
    sums
}
