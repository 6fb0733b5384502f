//! A table whose keys go stale instead of naming a later occupant.

use std::fmt;
use std::hash::{BuildHasher, RandomState};
use std::ops::{Index, IndexMut};

use slab::Slab;

use crate::upkeep;

/// Names one occupant of one slot of one core's table.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Id {
    /// The core above the slot. Two halves keep the alignment at 4, which packs frames.
    place: u32,
    generation: u32,
}

const SLOT_BITS: u32 = 22;

impl Id {
    /// How many slots a table can have.
    pub const SLOTS_MAX: usize = 1 << SLOT_BITS;
    /// How many cores ids can tell apart.
    pub const CORES_MAX: usize = 1 << (32 - SLOT_BITS);

    /// The core whose table made this id.
    #[inline]
    pub fn core(self) -> u16 {
        (self.place >> SLOT_BITS) as u16
    }

    /// The slot in that table.
    #[inline]
    pub fn slot(self) -> u32 {
        self.place % (1 << SLOT_BITS)
    }

    /// The id as one word.
    #[inline]
    pub fn to_bits(self) -> u64 {
        u64::from(self.generation) << 32 | u64::from(self.place)
    }

    /// The inverse of [`to_bits`](Self::to_bits).
    #[inline]
    pub fn from_bits(bits: u64) -> Self {
        Self { place: bits as u32, generation: (bits >> 32) as u32 }
    }
}

impl fmt::Debug for Id {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}.{:x}", self.core(), self.slot(), self.generation)
    }
}

/// Values in reusable slots. Its owner indexes by slot; others hold an [`Id`].
pub struct Slots<T> {
    values: Slab<T>,
    /// Apart from the values, so that it costs them no padding.
    generations: Vec<u32>,
    generation_next: u32,
    core: u16,
}

impl<T> Slots<T> {
    /// An empty table whose ids name `core`.
    pub fn new(core: u16) -> Self {
        assert!(usize::from(core) < Id::CORES_MAX);
        // A random start keeps ids from an earlier table, or an earlier process, stale.
        let generation_next = RandomState::new().hash_one(core) as u32;
        Self { values: Slab::new(), generations: Vec::new(), generation_next, core }
    }

    /// Stores `value`. Panics if the table [is full](Self::is_full).
    #[inline]
    pub fn insert(&mut self, value: T) -> Id {
        assert!(!self.is_full(), "a core holds at most {} of each record", Id::SLOTS_MAX);
        if self.values.len() == self.values.capacity() {
            // Growing may leave the old table behind in the allocator's heap.
            upkeep::note_freed(self.values.len() * (size_of::<T>() + size_of::<u32>()));
        }
        let slot = self.values.insert(value);
        self.generation_next = self.generation_next.wrapping_add(1);
        match self.generations.get_mut(slot) {
            Some(generation) => *generation = self.generation_next,
            None => self.generations.push(self.generation_next),
        }
        self.id(slot as u32)
    }

    /// Empties an occupied slot.
    #[inline]
    pub fn remove(&mut self, slot: u32) -> T {
        self.values.remove(slot as usize)
    }

    /// The slot that `id` names, unless the id is stale or from another core.
    #[inline]
    pub fn find(&self, id: Id) -> Option<u32> {
        let slot = id.slot();
        (self.values.contains(slot as usize) && self.id(slot) == id).then_some(slot)
    }

    /// The value in `slot`, if it is occupied.
    #[inline]
    pub fn get_mut(&mut self, slot: u32) -> Option<&mut T> {
        self.values.get_mut(slot as usize)
    }

    /// The id of an occupied slot.
    #[inline]
    pub fn id(&self, slot: u32) -> Id {
        let place = u32::from(self.core) << SLOT_BITS | slot;
        Id { place, generation: self.generations[slot as usize] }
    }

    /// No slot from this one on is occupied.
    pub fn end(&self) -> u32 {
        self.generations.len() as u32
    }

    /// The count of occupied slots.
    pub fn len(&self) -> usize {
        self.values.len()
    }

    /// Whether no slot is occupied.
    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    /// Whether all of [`Id::SLOTS_MAX`] slots are occupied.
    #[inline]
    pub fn is_full(&self) -> bool {
        self.values.len() == Id::SLOTS_MAX
    }

    /// The occupied slots and their values, in order.
    pub fn iter(&self) -> impl Iterator<Item = (u32, &T)> {
        self.values.iter().map(|(slot, value)| (slot as u32, value))
    }

    /// Gives back the vacant slots at the end, if the table is mostly vacant.
    pub fn trim(&mut self) {
        if self.values.capacity() > 1024.max(self.values.len() * 4) {
            self.values.shrink_to_fit();
            self.generations.truncate(self.values.capacity());
            self.generations.shrink_to_fit();
        }
    }
}

impl<T> Index<u32> for Slots<T> {
    type Output = T;

    #[inline]
    fn index(&self, slot: u32) -> &T {
        &self.values[slot as usize]
    }
}

impl<T> IndexMut<u32> for Slots<T> {
    #[inline]
    fn index_mut(&mut self, slot: u32) -> &mut T {
        &mut self.values[slot as usize]
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn id_goes_stale_when_its_slot_is_reused_or_trimmed() {
        let mut slots = Slots::new(3);
        let old: Vec<Id> = (0..5000).map(|n| slots.insert(n)).collect();
        for id in &old[1..] {
            slots.remove(id.slot());
        }
        slots.trim();
        let new: Vec<Id> = (1..5000).map(|n| slots.insert(n)).collect();
        assert_eq!(slots.find(old[0]), Some(0));
        assert!(old[1..].iter().all(|id| slots.find(*id).is_none()));
        assert!(new.iter().all(|id| slots.find(Id::from_bits(id.to_bits())) == Some(id.slot())));
    }

    #[test]
    fn id_from_another_core_is_not_found() {
        let (mut here, mut there) = (Slots::new(0), Slots::new(1));
        there.generation_next = here.generation_next;
        here.insert(());
        assert_eq!(here.find(there.insert(())), None);
    }
}
