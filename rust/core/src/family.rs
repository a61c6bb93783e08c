//! Memories that die together, such as an arena's arrays.

use crate::Memory;
use crate::process::Lock;
use std::sync::{Arc, Weak};

pub struct Family {
    epitaph: &'static str,
    /// `None` once the family has ended.
    members: Lock<Option<Vec<Weak<Memory>>>>,
}

impl Family {
    /// `epitaph` is the reason that the members will give for their death.
    pub fn new(epitaph: &'static str) -> Arc<Family> {
        Arc::new(Family { epitaph, members: Lock::new(Some(Vec::new())) })
    }

    /// A member that comes after the end is dead on arrival.
    pub fn adopt(&self, member: &Arc<Memory>) {
        if let Some(members) = &mut *self.members.lock() {
            // Sweeping only when full keeps adoption constant in amortised time.
            if members.len() == members.capacity() {
                members.retain(|member| member.strong_count() > 0);
                members.reserve(members.len());
            }
            return members.push(Arc::downgrade(member));
        }
        member.kill(self.epitaph);
    }

    pub fn end(&self) {
        let members = self.members.lock().take().unwrap_or_default();
        members.iter().filter_map(Weak::upgrade).for_each(|member| member.kill(self.epitaph));
    }
}
