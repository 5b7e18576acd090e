use core::ops::{Deref, DerefMut};

/// Up to `N` items, without an allocator. It is read as a slice, and collecting takes the first `N`.
/// By default it holds as many as a Kademlia bucket.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Few<T, const N: usize = 20>(pub(crate) heapless::Vec<T, N>);

impl<T, const N: usize> Few<T, N> {
    /// No items.
    pub const fn new() -> Self {
        Self(heapless::Vec::new())
    }

    /// Adds an item, or gives it back if there is no room.
    pub fn push(&mut self, item: T) -> Result<(), T> {
        self.0.push(item)
    }
}

impl<T, const N: usize> Default for Few<T, N> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T, const N: usize> Deref for Few<T, N> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        &self.0
    }
}

impl<T, const N: usize> DerefMut for Few<T, N> {
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.0
    }
}

impl<T, const N: usize> FromIterator<T> for Few<T, N> {
    fn from_iter<I: IntoIterator<Item = T>>(items: I) -> Self {
        Self(items.into_iter().take(N).collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_does_not_fit_is_left_out() {
        let mut few: Few<u8, 3> = (1..).collect();
        assert_eq!((few.push(4), &few[..]), (Err(4), &[1, 2, 3][..]));
    }
}
