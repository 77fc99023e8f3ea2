//! Stable sorting whose code is compiled once.
//!
//! Each call of `sort_by` gets its own copy of the algorithm, and the command has a hundred such calls.
//! `std` sorts only what is sorted for each batch or record; all else is sorted here.

use std::cmp::Ordering;

/// As `sort_by` and `sort_by_key`, but slower to run and much quicker to compile.
pub trait OrderBy<T> {
    /// As [`slice::sort_by`].
    fn order_by(&mut self, compare: impl FnMut(&T, &T) -> Ordering);

    /// As [`slice::sort_by_key`].
    fn order_by_key<K: Ord>(&mut self, mut key: impl FnMut(&T) -> K) {
        self.order_by(|a, b| key(a).cmp(&key(b)));
    }
}

impl<T> OrderBy<T> for [T] {
    fn order_by(&mut self, mut compare: impl FnMut(&T, &T) -> Ordering) {
        let swaps = swaps(self.len(), &mut |a, b| compare(&self[a], &self[b]));
        swaps.into_iter().enumerate().for_each(|(at, other)| self.swap(at, other));
    }
}

/// For each place in turn: the place to swap its item with, so that all end up in order.
#[inline(never)]
fn swaps(len: usize, compare: &mut dyn FnMut(usize, usize) -> Ordering) -> Vec<usize> {
    let mut order = Vec::from_iter(0..len);
    order.sort_by(|&a, &b| compare(a, b));
    // Where each item is now, and which item each place has now.
    let (mut places, mut items) = (Vec::from_iter(0..len), Vec::from_iter(0..len));
    for (at, wanted) in order.iter_mut().enumerate() {
        let (from, displaced) = (places[*wanted], items[at]);
        (places[displaced], items[from], *wanted) = (from, displaced, from);
    }
    order
}

#[cfg(test)]
mod tests {
    use super::OrderBy;

    #[test]
    fn it_orders_as_a_stable_sort_does() {
        for len in 0..200u64 {
            let key = |at: u64| (at + len).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 60;
            let mut ours = Vec::from_iter((0..len).map(|at| (key(at), at)));
            let mut sorted = ours.clone();
            ours.order_by_key(|it| it.0);
            sorted.sort_by_key(|it| it.0);
            assert_eq!(ours, sorted);
        }
    }
}
