//! An optional table index in four bytes, for records that exist once for each connection.

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) struct Link(u32);

impl Link {
    pub(crate) const NONE: Self = Self(u32::MAX);

    #[inline]
    pub(crate) fn to(index: u32) -> Self {
        debug_assert!(index != u32::MAX);
        Self(index)
    }

    #[inline]
    pub(crate) fn get(self) -> Option<u32> {
        self.is_some().then_some(self.0)
    }

    #[inline]
    pub(crate) fn is_some(self) -> bool {
        self != Self::NONE
    }

    #[inline]
    pub(crate) fn take(&mut self) -> Option<u32> {
        std::mem::take(self).get()
    }
}

impl Default for Link {
    fn default() -> Self {
        Self::NONE
    }
}
